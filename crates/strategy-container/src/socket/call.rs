//! One request to the engine, in the parts that the gate reads and rewrites.

use hyper::{Method, Uri};
use retake_sandbox_core::{Error, ErrorKind, Result, Url};
use serde_json::{Map, Value};

pub(super) struct Call {
    pub(super) method: Method,
    /// The first part of the path, if that is the API's version.
    version: Option<String>,
    /// The rest of it, decoded.
    pub(super) path: Vec<String>,
    query: Vec<(String, String)>,
    /// Only for the requests that [`has_body_to_read`](Self::has_body_to_read).
    pub(super) body: Value,
}

impl Call {
    pub(super) fn new(method: &Method, uri: &Uri) -> Self {
        let decoded = Url::decode(uri.path());
        let mut path: Vec<String> =
            decoded.split('/').filter(|part| !part.is_empty()).map(String::from).collect();
        let is_number = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '.');
        let is_version = |part: &String| part.strip_prefix('v').is_some_and(is_number);
        let version = path.first().is_some_and(is_version).then(|| path.remove(0));
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let query = query.into_owned().collect();
        Self { method: method.clone(), version, path, query, body: Value::Null }
    }

    pub(super) fn parts(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }

    pub(super) fn only_reads(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD)
    }

    /// Whether its body is JSON that may name something of the plan. Other bodies are streamed.
    pub(super) fn has_body_to_read(&self) -> bool {
        self.method == Method::POST
            && matches!(
                self.parts()[..],
                ["containers" | "volumes" | "networks" | "services", "create"]
                    | ["networks", _, "connect" | "disconnect"]
                    | ["services", _, "update"]
            )
    }

    /// A parameter of the query, or the empty text.
    pub(super) fn parameter(&self, name: &str) -> &str {
        self.query.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    /// Each value of a parameter that may be repeated.
    pub(super) fn parameters_mut(&mut self, name: &str) -> impl Iterator<Item = &mut String> {
        self.query.iter_mut().filter(move |(key, _)| key == name).map(|(_, value)| value)
    }

    /// Whether a parameter is true, as the engine reads it.
    pub(super) fn is_set(&self, name: &str) -> bool {
        let value = self.parameter(name).trim().to_lowercase();
        !matches!(value.as_str(), "" | "0" | "no" | "false" | "none")
    }

    pub(super) fn remove_parameter(&mut self, name: &str) {
        self.query.retain(|(key, _)| key != name);
    }

    pub(super) fn set_parameter(&mut self, name: &str, value: &str) {
        self.remove_parameter(name);
        self.query.push((name.to_owned(), value.to_owned()));
    }

    /// The path and the query to send.
    pub(super) fn target(&self) -> String {
        let parts = self.version.iter().chain(&self.path).map(|part| Url::encode(part));
        let path = Vec::from_iter(parts).join("/");
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        if query.is_empty() { format!("/{path}") } else { format!("/{path}?{query}") }
    }
}

/// Makes `value` an object in which `keys` are spelt as given. The engine reads them in any case, and
/// takes `null` for an empty object.
pub(super) fn spell(value: &mut Value, keys: &[&str]) -> Result<()> {
    let given = match value.take() {
        Value::Null => Map::new(),
        Value::Object(fields) => fields,
        other => {
            let message = format!("the request has `{other}` where the engine takes an object");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
    };
    let respell = |(key, field): (String, Value)| {
        let known = keys.iter().find(|known| known.eq_ignore_ascii_case(&key));
        (known.map_or(key, |known| (*known).to_owned()), field)
    };
    *value = Value::Object(given.into_iter().map(respell).collect());
    Ok(())
}

/// The items of the array at `key`, if there is one.
pub(super) fn items_at<'a>(object: &'a mut Value, key: &str) -> &'a mut [Value] {
    object.get_mut(key).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_is_read_as_the_engine_reads_it_and_keeps_its_version() {
        let uri = Uri::from_static("/v1.41/containers//w%65b/stop?t=1&name=a+b");
        let mut call = Call::new(&Method::POST, &uri);
        assert_eq!(call.parts(), ["containers", "web", "stop"]);
        assert_eq!(call.parameter("name"), "a b");
        call.set_parameter("name", "c&d");
        assert_eq!(call.target(), "/v1.41/containers/web/stop?t=1&name=c%26d");
        assert_eq!(Call::new(&Method::GET, &Uri::from_static("/volumes")).parts(), ["volumes"]);
    }

    #[test]
    fn keys_count_in_any_case_and_only_an_object_has_keys() {
        let mut body = json!({"binds": ["/a:/b"], "other": 1});
        spell(&mut body, &["Binds"]).unwrap();
        assert_eq!(body, json!({"Binds": ["/a:/b"], "other": 1}));
        assert_eq!(spell(&mut json!([]), &[]).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
