//! The fixes for Snowflake's errors about an account, a login or a session context.

/// A phrase of Snowflake's message in lower case, and the fix. The first match applies.
const FIXES: [(&str, &str); 8] = [
    (
        "jwt token is invalid",
        "Check `account`, `user` and this machine's clock, and register the public key with ALTER USER ... SET \
         RSA_PUBLIC_KEY",
    ),
    (
        "network policy is required",
        "An access token works only for a user who has a network policy. Ask an administrator for one, or use a key \
         pair or a browser",
    ),
    ("access token is", "Replace the token with a current one of this account and user"),
    ("incorrect username or password", "Check `account`, `user` and `password`"),
    ("passcode", "Enter a current passcode at the prompt of a terminal, or set SNOWFLAKE_PASSCODE"),
    ("multi-factor authentication is required", "Enrol in Snowsight, or use a key pair or a browser"),
    ("is not allowed to access snowflake", "Connect from a network that the account's network policy allows"),
    ("specified in the connect string", "Set `role` to one that SHOW GRANTS TO USER lists, or remove it"),
];
const WAREHOUSE_PHRASES: [&str; 2] = ["No active warehouse", "You must specify the warehouse"];
const WAREHOUSE_FIX: &str = "Set `warehouse` to one that SHOW WAREHOUSES lists, and on which the role has USAGE";

/// The fix for a host that does not exist, or that serves no account.
pub const ACCOUNT_FIX: &str = "Check the network, and that `account` is the identifier in Snowsight's account details";

/// Returns the `message` of a failed request or login, followed by its fix if one is known.
pub fn append_fix(message: &str) -> String {
    let lower_case = message.to_ascii_lowercase();
    match FIXES.iter().find(|(phrase, _)| lower_case.contains(phrase)) {
        Some((_, fix)) => join_sentences(message, fix),
        None => append_warehouse_fix(message.to_owned()),
    }
}

/// Returns the `message` of a failed statement, followed by a fix if the session has no usable warehouse.
pub fn append_warehouse_fix(message: String) -> String {
    match WAREHOUSE_PHRASES.iter().any(|phrase| message.contains(phrase)) {
        true => join_sentences(&message, WAREHOUSE_FIX),
        false => message,
    }
}

pub fn join_sentences(first: &str, second: &str) -> String {
    format!("{}. {second}", first.trim_end_matches(['.', ' ']))
}
