//! One source field of a load, with its column binding and its type inference state.

use snowchute_model::{LocaleFormat, Options, SourceField};

use super::binding::Binding;
use super::inference::{InferenceState, InferredType};

#[derive(Clone, Debug)]
pub struct Field {
    pub source_field: SourceField,
    pub binding: Binding,
    pub inference: InferenceState,
}

impl Field {
    pub fn infer_type(&self, options: &Options) -> InferredType {
        self.inference.infer_type(&self.binding.constraints, &options.values)
    }

    pub(super) fn get_effective_locale_format(&self, options: &Options) -> Option<LocaleFormat> {
        self.inference
            .is_locale_dependent
            .then(|| self.inference.get_effective_locale_format(self.infer_type(options)))?
    }
}
