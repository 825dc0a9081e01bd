//! The invocation protocol of each platform.

mod azure;
mod cloud_run;
mod lambda;
mod server;

use snowchute_core::Result;

use crate::dispatch::Dispatcher;
use crate::environment::Environment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    CloudRun,
    Azure,
    Lambda,
}

impl Platform {
    pub fn from_environment(environment: &Environment) -> Self {
        if environment.get_variable("AWS_LAMBDA_RUNTIME_API").is_some() {
            Self::Lambda
        } else if environment.get_variable(azure::PORT_VARIABLE).is_some() {
            Self::Azure
        } else {
            Self::CloudRun
        }
    }

    /// Returns once `dispatcher` has shut down and every invocation has received its response.
    pub async fn serve_invocations(self, environment: &Environment, dispatcher: &Dispatcher) -> Result<()> {
        match self {
            Self::CloudRun => server::serve_http(cloud_run::CloudRun::new(environment)?, environment, dispatcher).await,
            Self::Azure => server::serve_http(azure::CustomHandler::new(environment)?, environment, dispatcher).await,
            Self::Lambda => lambda::serve_invocations(dispatcher).await,
        }
    }
}
