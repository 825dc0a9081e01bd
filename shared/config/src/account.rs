//! Parses the formats in which users identify a Snowflake account.

use url::Url;

const DOMAIN: &str = "snowflakecomputing";
const SNOWSIGHT_HOST: &str = "app.snowflake.com";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    /// `ORG-ACCOUNT`, or a locator with its region and cloud, in lower case. It may end in `.privatelink`.
    pub identifier: String,
    is_in_china: bool,
}

impl Account {
    /// Parses `ORG-ACCOUNT`, `ORG.ACCOUNT`, a locator, an account URL or host name, or a Snowsight URL.
    pub fn parse_account(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let url = Url::parse(&if text.contains("://") { text.clone() } else { format!("https://{text}") }).ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        let (identifier, top_level_domain) = match host.split_once(&format!(".{DOMAIN}.")) {
            Some((identifier, top_level_domain @ ("com" | "cn"))) => (identifier.to_owned(), top_level_domain),
            Some(_) => return None,
            None if host == SNOWSIGHT_HOST => (parse_snowsight_path(url.as_ref()?)?, ""),
            None => (join_organization(&text), ""),
        };
        let is_label =
            |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let is_in_china =
            top_level_domain == "cn" || identifier.split('.').nth(1).is_some_and(|region| region.starts_with("cn-"));
        identifier.split('.').all(is_label).then_some(Self { identifier, is_in_china })
    }

    /// Returns the name that a login and a JWT contain, which excludes a locator's region and cloud.
    pub fn get_name(&self) -> &str {
        let (name, suffix) = self.identifier.split_once('.').unwrap_or((&self.identifier, ""));
        // A global URL has the form `ACCOUNT-DEPLOYMENT.global`.
        name.rsplit_once('-').filter(|_| suffix == "global").map_or(name, |(name, _)| name)
    }

    /// Returns the base URL, without a trailing slash.
    pub fn format_url(&self) -> String {
        // An underscore is not valid in a host name, so Snowflake accepts a hyphen instead.
        let subdomain = self.identifier.replace('_', "-");
        format!("https://{subdomain}.{DOMAIN}.{}", if self.is_in_china { "cn" } else { "com" })
    }
}

/// Every region has a hyphen or is followed by its cloud, and no organization or account name has either.
fn is_region(label: &str) -> bool {
    label.contains(['-', '.'])
}

/// Converts `ORG.ACCOUNT`, the format that SQL uses, to `ORG-ACCOUNT`. Returns any other text unchanged.
fn join_organization(text: &str) -> String {
    match text.split_once('.') {
        Some((organization, name))
            if !organization.contains('-') && !is_region(name) && !matches!(name, "" | "privatelink" | "global") =>
        {
            format!("{organization}-{name}")
        }
        _ => text.to_owned(),
    }
}

/// The path of a Snowsight URL starts with `ORG/ACCOUNT` or with `REGION/LOCATOR`.
fn parse_snowsight_path(url: &Url) -> Option<String> {
    let mut segments = url.path_segments()?.filter(|segment| !segment.is_empty());
    Some(match (segments.next()?, segments.next()?) {
        // Snowflake's first region is not part of its locators.
        ("us-west-2", locator) => locator.to_owned(),
        (region, locator) if is_region(region) => format!("{locator}.{region}"),
        (organization, name) => format!("{organization}-{name}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_every_account_format() {
        for (text, name, host) in [
            ("MyOrg-My_Account", "myorg-my_account", "myorg-my-account.snowflakecomputing.com"),
            ("MYORG.PROD", "myorg-prod", "myorg-prod.snowflakecomputing.com"),
            ("myorg-prod.privatelink", "myorg-prod", "myorg-prod.privatelink.snowflakecomputing.com"),
            ("xy12345", "xy12345", "xy12345.snowflakecomputing.com"),
            ("xy12345.us-east-1", "xy12345", "xy12345.us-east-1.snowflakecomputing.com"),
            ("xy12345.westus2.azure", "xy12345", "xy12345.westus2.azure.snowflakecomputing.com"),
            ("xy12345.cn-northwest-1.aws", "xy12345", "xy12345.cn-northwest-1.aws.snowflakecomputing.cn"),
            ("xy12345-ab1.global", "xy12345", "xy12345-ab1.global.snowflakecomputing.com"),
            (" myorg-prod.snowflakecomputing.com ", "myorg-prod", "myorg-prod.snowflakecomputing.com"),
            ("https://myorg-prod.snowflakecomputing.cn/console", "myorg-prod", "myorg-prod.snowflakecomputing.cn"),
            ("https://app.snowflake.com/myorg/prod/#/homepage", "myorg-prod", "myorg-prod.snowflakecomputing.com"),
            ("app.snowflake.com/eu-west-1/xy12345/", "xy12345", "xy12345.eu-west-1.snowflakecomputing.com"),
        ] {
            let account = Account::parse_account(text).unwrap();
            assert_eq!((account.get_name(), account.format_url()), (name, format!("https://{host}")), "{text}");
        }
    }

    #[test]
    fn rejects_other_hosts_and_placeholders() {
        for text in [
            "",
            "myorg.",
            "<none selected>",
            "example.com/",
            "https://example.com",
            "a.snowflakecomputing.com.example.com",
            "https://app.snowflake.com/",
        ] {
            assert_eq!(Account::parse_account(text), None, "{text}");
        }
    }
}
