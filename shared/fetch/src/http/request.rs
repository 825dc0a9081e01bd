//! Builds a request from the config's templates. Each value is escaped for the URL or body in which it appears.

use std::collections::BTreeMap;

use serde_json::Value;
use snowchute_config::{Body as BodyTemplate, Fetch, Method, ScalarString, hash_parts, template};
use url::{Url, form_urlencoded};

use crate::hash_input::format_pairs;
use crate::http::share_links;
use crate::http::url_encoding::{encode_component, encode_formatted_time, set_query_param};

pub type Variables = [template::Variable];

/// A request with placeholders instead of secrets.
#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub body: Option<Body>,
}

#[derive(Clone)]
pub struct Body {
    pub content_type: String,
    /// A string is sent verbatim. Any other value is serialised as JSON or as a form.
    pub content: Value,
}

impl Request {
    pub fn new(fetch: &Fetch, variables: &Variables) -> Result<Self, String> {
        let mut request = Self::build_get_request(&fetch.url, fetch, variables)?;
        for (name, value) in render_entries(&fetch.query, variables)? {
            set_query_param(&mut request.url, &name, &value);
        }
        request.method = fetch.get_method();
        request.with_body(fetch.body.as_ref(), fetch, variables)
    }

    /// If there is a `template`, makes this a POST request with that body.
    pub fn with_body(
        self,
        template: Option<&BodyTemplate>,
        fetch: &Fetch,
        variables: &Variables,
    ) -> Result<Self, String> {
        let Some(template) = template else { return Ok(self) };
        Ok(Self { method: Method::Post, body: Some(Body::new(&template.0, fetch, variables)?), ..self })
    }

    /// Builds a GET request for `url` with the headers of `fetch`.
    pub fn build_get_request(url: &str, fetch: &Fetch, variables: &Variables) -> Result<Self, String> {
        let url = template::render_template(url, variables, |placeholder, value| match value.as_str() {
            "." | ".." => Err(format!("the value `{value}` is not allowed in a URL, because it would change the path")),
            _ if placeholder.format.is_some() => Ok(encode_formatted_time(&value)),
            _ => Ok(encode_component(&value)),
        })?;
        let url = Url::parse(&url).map_err(|error| format!("the URL is not valid: {error}"))?;
        let mut headers = render_entries(&fetch.headers, variables)?;
        headers.retain(|(name, _)| !is_content_type(name));
        Ok(Self {
            method: Method::Get,
            url: share_links::resolve_download_url(url, !fetch.auth.is_empty()),
            headers,
            body: None,
        })
    }

    /// Returns a hash of the URL and headers, which is equal for identical GET requests. It is stored in manifests.
    pub fn compute_hash(&self) -> String {
        hash_parts(&[self.url.as_str(), &format_pairs(&self.headers)])
    }
}

impl Body {
    /// Without a `Content-Type` header, the first character of a string `template` determines the type. The type selects
    /// how placeholder values are escaped.
    fn new(template: &Value, fetch: &Fetch, variables: &Variables) -> Result<Self, String> {
        let configured_type =
            fetch.headers.iter().find(|(name, _)| is_content_type(name)).map(|(_, value)| value.as_str());
        let inferred_type = match template.as_str().map(str::trim_start) {
            Some(text) if text.starts_with('<') => "application/xml",
            Some(text) if !text.starts_with(['{', '[']) => "text/plain",
            _ => "application/json",
        };
        let mut body = Self { content_type: configured_type.unwrap_or(inferred_type).to_owned(), content: Value::Null };
        body.content = match template {
            Value::String(text) => {
                template::render_template(text, variables, |_, value| Ok(body.escape_value(&value)))?.into()
            }
            table => render_json(table, variables)?,
        };
        Ok(body)
    }

    pub fn to_text(&self) -> String {
        match &self.content {
            Value::Object(fields) if self.has_content_type("urlencoded") => {
                let pairs = fields.iter().map(|(name, value)| (name, format_unquoted(value)));
                form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
            }
            content => format_unquoted(content),
        }
    }

    /// Escapes `value` for this body's content type.
    pub fn escape_value(&self, value: &str) -> String {
        if self.has_content_type("urlencoded") {
            encode_component(value)
        } else if self.has_content_type("json") || self.has_content_type("graphql") || self.content.is_object() {
            let quoted = Value::from(value).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        } else if self.has_content_type("xml") {
            let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&apos;")];
            entities.iter().fold(value.to_owned(), |text, (symbol, entity)| text.replace(symbol, entity))
        } else {
            value.to_owned()
        }
    }

    /// Sets the field at the dotted `path`, and creates any missing parent objects.
    pub fn set_field(&mut self, path: &str, value: Value) {
        let field = path.split('.').fold(&mut self.content, |table, key| {
            if !table.is_object() {
                *table = Value::Null;
            }
            &mut table[key]
        });
        *field = value;
    }

    fn has_content_type(&self, type_name: &str) -> bool {
        self.content_type.to_ascii_lowercase().contains(type_name)
    }
}

/// Returns a string without its quotes, and any other value as JSON.
pub fn format_unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn is_content_type(header: &str) -> bool {
    header.eq_ignore_ascii_case("content-type")
}

fn render_text(text: &str, variables: &Variables) -> Result<String, String> {
    template::render_template(text, variables, |_, value| Ok(value))
}

fn render_entries(
    entries: &BTreeMap<String, ScalarString>,
    variables: &Variables,
) -> Result<Vec<(String, String)>, String> {
    entries.iter().map(|(name, text)| Ok((name.clone(), render_text(text.as_str(), variables)?))).collect()
}

fn render_json(template: &Value, variables: &Variables) -> Result<Value, String> {
    match template {
        Value::String(text) => render_text(text, variables).map(Value::from),
        Value::Array(values) => values.iter().map(|value| render_json(value, variables)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| Ok((key, render_json(value, variables)?))).collect(),
        other => Ok(other.clone()),
    }
}
