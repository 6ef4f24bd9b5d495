//! Converting between retake's values and those that the server sends and takes.

use bytes::BytesMut;
use postgres::{
    Client,
    types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked},
};
use retake_sandbox_core::{Error, ErrorKind, Result, Value};

use super::error::PgResult;

pub(super) fn from_text(kind: &Type, text: Option<&str>) -> Value {
    let Some(text) = text else { return Value::Null };
    let bytes = |digits: &str| {
        (0..digits.len() / 2)
            .map(|at| u8::from_str_radix(digits.get(2 * at..2 * at + 2)?, 16).ok())
            .collect::<Option<Vec<u8>>>()
    };
    let typed = match *kind {
        Type::BOOL => Some(Value::Bool(text.starts_with('t'))),
        Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => text.parse().ok().map(Value::Integer),
        Type::FLOAT4 | Type::FLOAT8 => text.parse().ok().map(Value::Real),
        Type::BYTEA => text.strip_prefix("\\x").and_then(bytes).map(Value::Blob),
        _ => None,
    };
    typed.unwrap_or_else(|| text.into())
}

/// Decodes the common types, and has the server turn the others into text.
pub(super) fn from_binary(client: &mut Client, kind: &Type, cell: Value) -> PgResult<Value> {
    let Value::Blob(bytes) = &cell else { return Ok(cell) };
    let decoded = match *kind {
        Type::BYTEA => return Ok(cell),
        Type::BOOL => bool::from_sql(kind, bytes).map(Value::from),
        Type::INT4 => i32::from_sql(kind, bytes).map(Value::from),
        Type::INT8 => i64::from_sql(kind, bytes).map(Value::from),
        Type::TEXT | Type::VARCHAR | Type::NAME => String::from_sql(kind, bytes).map(Value::from),
        Type::VOID => Ok("".into()),
        _ => {
            let row = client.query_typed_one(
                "SELECT pg_catalog.format('%s', $1)",
                &[(&Raw { bytes: bytes.clone(), format: Format::Binary }, kind.clone())],
            )?;
            return Ok(from_text(kind, row.try_get(0)?));
        }
    };
    Ok(decoded.map_err(|cause| {
        Error::new(ErrorKind::Database, "the server sent a malformed value").with_source(cause)
    })?)
}

/// A parameter in its text form, which the server reads as whatever type the statement needs.
pub(super) fn to_parameter(value: &Value) -> Option<Raw> {
    let text = match value {
        Value::Bool(truth) => truth.to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => number.to_string(),
        Value::Text(text) => text.clone(),
        Value::Blob(bytes) => return Some(Raw { bytes: bytes.clone(), format: Format::Binary }),
        _ => return None,
    };
    Some(Raw { bytes: text.into_bytes(), format: Format::Text })
}

/// A value of any type, as it is sent.
#[derive(Debug)]
pub(super) struct Raw {
    pub(super) bytes: Vec<u8>,
    format: Format,
}

type BoxedError = Box<dyn std::error::Error + Sync + Send>;

impl FromSql<'_> for Raw {
    fn from_sql(_: &Type, bytes: &[u8]) -> Result<Self, BoxedError> {
        Ok(Self { bytes: bytes.to_vec(), format: Format::Binary })
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ToSql for Raw {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, BoxedError> {
        out.extend_from_slice(&self.bytes);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        self.format
    }

    to_sql_checked!();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_types_are_decoded_and_the_rest_stay_text() {
        assert_eq!(from_text(&Type::INT4, None), Value::Null);
        assert_eq!(from_text(&Type::BOOL, Some("f")), Value::Bool(false));
        assert_eq!(from_text(&Type::INT8, Some("-3")), Value::Integer(-3));
        assert_eq!(from_text(&Type::BYTEA, Some(r"\x00ff")), Value::Blob(vec![0, 255]));
        assert_eq!(from_text(&Type::NUMERIC, Some("1.10")), Value::Text("1.10".to_owned()));
    }
}
