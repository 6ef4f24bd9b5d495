//! Running SQL in the sandbox of one of a plan's databases.

use retake_sandbox_core::{Error, ErrorKind, ResourceType, Result, Rows, Side, Value, text};

use crate::{
    kinds::EXAMPLE_DATABASE,
    session::{Member, Session},
};

impl Session {
    pub(crate) async fn sql(
        mut self,
        name: Option<String>,
        script: String,
        parameters: Vec<Value>,
    ) -> Result<Vec<Rows>> {
        self.require_active().await?;
        self.lock_for(Side::Sandbox).await?;
        self.database(name.as_deref())?.sandbox.sql(&script, &parameters).await
    }

    /// The database called `name`, or else the plan's only one.
    fn database(&self, name: Option<&str>) -> Result<&Member> {
        let databases: Vec<_> =
            self.members.iter().filter(|member| member.sandbox.capabilities().sql).collect();
        let names: Vec<&str> =
            databases.iter().map(|member| member.record.resource.name.as_str()).collect();
        let id = &self.plan.id;
        let is_stack =
            |it: &Member| it.record.resource.resource_type == ResourceType::ComposeProject;
        if databases.is_empty() && self.members.iter().any(is_stack) {
            let message = "SQL does not reach the services of a compose project";
            return Err(Error::new(ErrorKind::Unsupported, message).with_hint(format!(
                "Use the service's own client, as in `retake plan exec {id} --in db -- psql`."
            )));
        }
        if databases.is_empty() {
            let hint = format!(
                "Name one when you make the plan, as in `retake plan new . {EXAMPLE_DATABASE}`."
            );
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("plan {id} protects no database"),
            )
            .with_hint(hint));
        }
        match name {
            Some(name) => match names.iter().position(|other| *other == name) {
                Some(index) => Ok(databases[index]),
                None => Err(Error::new(
                    ErrorKind::NotFound,
                    format!("plan {id} has no database `{name}`"),
                )
                .with_hint(text::choices(name, &names))),
            },
            None if databases.len() == 1 => Ok(databases[0]),
            None => {
                Err(Error::new(ErrorKind::InvalidInput, format!("plan {id} has several databases"))
                    .with_hint(format!("Name one with `--in`. {}", text::choices("", &names))))
            }
        }
    }
}
