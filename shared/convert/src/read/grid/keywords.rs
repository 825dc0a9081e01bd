//! Keywords that indicate a header or a footer. No keyword determines a layout without other evidence.

const COLUMN_WORDS: &str = "id key code name names firstname lastname surname username title type kind category status \
    state city country region address street zip postcode email phone url date time timestamp day month year amount \
    price cost quantity qty value count number score age gender description comment comments note notes label tags \
    item product sku customer user company account currency nr nummer datum betrag preis menge stadt ort nom prénom \
    ville prix montant nombre fecha ciudad precio nome naam";

const TOTAL_WORDS: &str = "total totals subtotal sum sums overall gesamt gesamtsumme gesamtergebnis summe insgesamt \
    zwischensumme totaal totale totali totales totaux somme suma soma summa totalt yhteensä razem celkem összesen \
    toplam итого всего 合計 合计 总计 總計 총계 합계";

const SUBTOTAL_WORDS: &str = "subtotal subtotals zwischensumme soustotal subtotale subtotaal";

const UNIT_WORDS: &str = "% $ € £ ¥ usd eur gbp chf jpy kg g mg t lb lbs km m cm mm mi ft l ml s sec ms min h hours \
    days years kwh mwh kw mw w v hz pa hpa bar ppm ppb pcs percent thousands millions";

const ROW_COUNT_WORDS: &str = "row rows record records line lines count rowcount recordcount trailer";
/// The other words that a row count label may contain, as in `(2 rows affected)`.
const ROW_COUNT_FILLERS: &str = "total number no of s affected selected returned exported";

const NOTE_WORDS: &str = "source sources note notes generated exported printed created prepared report page end eof \
    trailer trl footer copyright confidential disclaimer quelle stand";

fn split_words(cell: &str) -> Vec<String> {
    let words = cell.split(|character: char| !character.is_alphabetic());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn contains_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

pub fn count_words(cell: &str) -> usize {
    cell.split_whitespace().count()
}

/// Matches names such as `id` or `Order date`.
pub fn is_common_column_name(cell: &str) -> bool {
    count_words(cell) <= 2 && split_words(cell).last().is_some_and(|word| contains_word(COLUMN_WORDS, word))
}

/// Matches labels such as `Total`, `Total sales` or `Grand total`.
pub fn is_total_label(cell: &str) -> bool {
    let words = split_words(cell);
    words.len() <= 4 && words.first().into_iter().chain(words.last()).any(|word| contains_word(TOTAL_WORDS, word))
}

/// Matches a total label that cannot be the name of a company or a category.
pub fn is_unambiguous_total_label(cell: &str) -> bool {
    let label = split_words(cell).concat();
    cell.trim_end().ends_with(':') || contains_word("grandtotal subtotal totals gesamtsumme gesamtergebnis", &label)
}

/// Returns whether `cell` is a label such as `Subtotal` or `Sub-total North`.
pub fn is_subtotal_label(cell: &str) -> bool {
    let words = split_words(cell);
    words
        .iter()
        .cloned()
        .chain(words.windows(2).map(<[String]>::concat))
        .any(|word| contains_word(SUBTOTAL_WORDS, &word))
}

/// Returns whether `cell` is a unit of measurement, such as `kg`, `m/s`, `°C` or `[mol]`.
pub fn is_unit(cell: &str) -> bool {
    let unit = cell.trim_matches(['(', ')']).to_lowercase();
    unit.starts_with('°')
        || (unit.starts_with('[') && unit.ends_with(']') && !unit.contains([' ', ',', '"']) && unit.len() > 2)
        || unit.split('/').all(|word| contains_word(UNIT_WORDS, word))
}

/// Returns the word count of a label such as `Total_Rows` or `(2 rows)`, or `None` for any other text.
pub fn match_row_count_label(cell: &str) -> Option<usize> {
    let words = split_words(cell);
    let is_count_word = |word: &String| contains_word(ROW_COUNT_WORDS, word);
    let is_label = words.iter().all(|word| is_count_word(word) || contains_word(ROW_COUNT_FILLERS, word));
    (is_label && words.iter().any(is_count_word)).then_some(words.len())
}

/// Matches labels such as `Source: ONS`, `* provisional` or `End of report`.
pub fn is_note_label(cell: &str) -> bool {
    cell.trim_start().starts_with(['*', '©'])
        || split_words(cell).first().is_some_and(|word| contains_word(NOTE_WORDS, word))
}

/// Matches a note label that is unlikely to be data. `Source Inc` and `end` could be data, and do not match.
pub fn is_note_phrase(cell: &str) -> bool {
    is_note_label(cell) && (count_words(cell) > 2 || cell.contains([':', '*', '©']))
}
