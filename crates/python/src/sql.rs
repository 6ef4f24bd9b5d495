//! Running SQL in a plan.

use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyBool, PyBytes, PyFloat, PyInt, PyString},
};
use retake::{Rows, Value};
use serde::Serialize;
use serde_bytes::ByteBuf;

use crate::{call::Call, stores::PlanName};

fn parameter(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    if object.is_none() {
        Ok(Value::Null)
    } else if object.is_instance_of::<PyBool>() {
        object.extract().map(Value::Bool)
    } else if object.is_instance_of::<PyInt>() {
        object.extract().map(Value::Integer)
    } else if object.is_instance_of::<PyFloat>() {
        object.extract().map(Value::Real)
    } else if object.is_instance_of::<PyString>() {
        object.extract().map(Value::Text)
    } else if object.is_instance_of::<PyBytes>() {
        object.extract().map(Value::Blob)
    } else {
        Err(PyTypeError::new_err(format!(
            "a parameter cannot be a {}: give None, bool, int, float, bytes, or its text as a str",
            object.get_type().name()?
        )))
    }
}

/// Unlike JSON, Python has bytes and infinite numbers.
#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Null,
    Bool(bool),
    Integer(i64),
    Real(f64),
    Text(String),
    Blob(ByteBuf),
}

impl From<Value> for Cell {
    fn from(value: Value) -> Self {
        match value {
            Value::Bool(truth) => Self::Bool(truth),
            Value::Integer(number) => Self::Integer(number),
            Value::Real(number) => Self::Real(number),
            Value::Text(text) => Self::Text(text),
            Value::Blob(bytes) => Self::Blob(bytes.into()),
            _ => Self::Null,
        }
    }
}

#[derive(Serialize)]
struct Table {
    columns: Vec<String>,
    rows: Vec<Vec<Cell>>,
    rows_affected: u64,
}

impl From<Rows> for Table {
    fn from(result: Rows) -> Self {
        let cells = |row: Vec<Value>| row.into_iter().map(Cell::from).collect();
        let rows = result.rows.into_iter().map(cells).collect();
        Self { columns: result.columns, rows, rows_affected: result.affected }
    }
}

#[pyfunction]
pub(crate) fn sql(
    plan: PlanName,
    database: Option<String>,
    statement: String,
    parameters: Vec<Bound<'_, PyAny>>,
) -> PyResult<Call> {
    let parameters = parameters.iter().map(parameter).collect::<PyResult<Vec<Value>>>()?;
    Ok(Call::start_droppable(async move || {
        let database = plan.open().await?.database(database.as_deref());
        database.query(&statement, &parameters).await.map(Table::from)
    }))
}

#[pyfunction]
pub(crate) fn sql_script(plan: PlanName, database: Option<String>, script: String) -> Call {
    Call::start_droppable(async move || {
        let results = plan.open().await?.database(database.as_deref()).script(&script).await?;
        Ok(Vec::from_iter(results.into_iter().map(Table::from)))
    })
}
