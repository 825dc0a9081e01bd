//! Splits Snowflake SQL into identifiers and symbols. String literals are skipped.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    /// A keyword, number or unquoted identifier, in upper case.
    Word(String),
    /// A quoted identifier, without its quotes.
    Quoted(String),
    Symbol(char),
}

impl Token {
    /// Returns the token's catalog name, or `None` if it cannot be an identifier.
    pub fn as_identifier(&self) -> Option<&str> {
        match self {
            Self::Word(name) | Self::Quoted(name) => Some(name),
            Self::Symbol(_) => None,
        }
    }

    pub fn is_keyword(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word == keyword)
    }
}

pub fn tokenize_sql(sql: &str) -> Vec<Token> {
    let is_word_character = |character: &char| character.is_alphanumeric() || matches!(character, '_' | '$');
    let (mut characters, mut tokens) = (sql.chars().peekable(), Vec::new());
    while let Some(first) = characters.next() {
        match first {
            '\'' | '"' => {
                let mut text = String::new();
                while let Some(character) = characters.next() {
                    if character == first && characters.next_if_eq(&first).is_none() {
                        break;
                    }
                    text.extend(if first == '\'' && character == '\\' { characters.next() } else { Some(character) });
                }
                tokens.extend((first == '"').then_some(Token::Quoted(text)));
            }
            _ if is_word_character(&first) => {
                let rest = std::iter::from_fn(|| characters.next_if(is_word_character));
                tokens.push(Token::Word(std::iter::once(first).chain(rest).collect::<String>().to_uppercase()));
            }
            _ if first.is_whitespace() => {}
            _ => tokens.push(Token::Symbol(first)),
        }
    }
    tokens
}

/// Returns the parts of the quoted and optionally qualified name at the start of `sql`.
pub fn parse_quoted_name(sql: &str) -> Vec<String> {
    let tokens = tokenize_sql(sql).into_iter().filter(|token| *token != Token::Symbol('.'));
    tokens.map_while(|token| if let Token::Quoted(part) = token { Some(part) } else { None }).collect()
}
