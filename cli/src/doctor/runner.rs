//! The order of the checks, and the dependencies between them.

use std::collections::BTreeSet;
use std::sync::Arc;

use snowchute_core::{Error, Project, Result};

use super::buckets::check_buckets;
use super::context::{CheckContext, CheckResult};
use super::grants::check_grants;
use super::live::run_live_checks;
use super::session::{check_parameters, check_session};
use super::snowflake_checker::SnowflakeChecker;

pub struct LiveOptions {
    /// The number of transactions that compete for one lock.
    pub commit_count: u32,
}

/// Passes each check's result to `report` when it completes. Skips a check that depends on a failed one.
pub async fn run_checks(project: &Arc<Project>, live: Option<LiveOptions>, report: &dyn Fn(CheckResult)) -> Result<()> {
    let context = CheckContext::new(project, report);
    let checker =
        project.config.snowflake.as_ref().map(|config| SnowflakeChecker::new(&context, config)).transpose()?;
    if live.is_some() && checker.is_none() {
        return Err(Error::Config("--live tests Snowflake, and the config has no `[snowflake]`".to_owned()));
    }
    if live.is_some() && project.snowflake_login.requires_session() {
        let message = "--live needs concurrent sessions, and a password or `externalbrowser` opens only one; use a \
                       key pair, a token or `oauth_authorization_code`";
        return Err(Error::Config(message.to_owned()));
    }
    let can_stage = check_buckets(&context).await?;
    check_secrets(&context).await;
    if let Some(checker) = checker
        && check_session(&checker).await
    {
        let (can_commit, can_load) = (check_parameters(&checker).await, check_grants(&checker, can_stage).await?);
        if let Some(options) = live.filter(|_| can_commit && can_load) {
            run_live_checks(&checker, options.commit_count).await?;
        }
    }
    Ok(())
}

/// Reads each secret. Writes are not checked, because writing a refresh token back could undo a rotation.
async fn check_secrets(context: &CheckContext<'_>) {
    let (project, mut names) = (context.project, BTreeSet::new());
    for pipeline in project.config.pipelines.values() {
        let fetch_secrets = pipeline
            .get_fetch()
            .or(pipeline.get_sftp().map(|source| &source.request))
            .into_iter()
            .flat_map(|fetch| fetch.auth.iter_secrets());
        names.extend(fetch_secrets.chain(pipeline.iter_archive_secrets()).map(|reference| &reference.secret));
        names.extend(pipeline.iter_transform_secrets().map(|reference| &reference.secret));
    }
    for name in names {
        let fix = "set the secret, and grant this identity read access; SNOWCHUTE_SECRETS selects the store";
        context.report_check(format!("read the secret {name}"), project.secrets.get_secret(name).await, fix);
    }
}
