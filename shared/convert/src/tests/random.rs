//! Random choices for generated test inputs.

use fastrand::Rng;

pub fn choose_item<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
