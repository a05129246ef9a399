//! Every token that these settings could lead to, whether or not it is the one in use.

use std::collections::BTreeSet;
use std::path::PathBuf;

use secrecy::SecretString;

use super::credential::ChannelFiles;
use super::env_file::{EnvFile, TOKEN_NAMES, unquote};
use super::{Env, token};

/// Whatever may be a token, used or not, and whether or not the settings can be read.
pub(crate) fn secrets_in_reach(env: &Env) -> Vec<SecretString> {
    let files = token_files(env);
    let in_files = files
        .iter()
        .filter_map(|(_, file)| file.token().map(str::to_owned));
    let tokens = TOKEN_NAMES
        .iter()
        .filter_map(|name| env.peek(name))
        .chain(in_files);
    tokens
        .map(|text| token::split(unquote(&text)).1.into())
        .collect()
}

pub(super) fn token_files(env: &Env) -> Vec<(PathBuf, EnvFile)> {
    let mut env = env.clone();
    let mut paths: BTreeSet<_> = ChannelFiles::from_env(&mut env).paths().cloned().collect();
    paths.extend(env.path("REMOTE_TASK_TOKEN_FILE"));
    paths.extend(env.file.map(|file| file.path));
    paths
        .into_iter()
        .filter_map(|path| Some((path.clone(), EnvFile::read(&path).ok()??)))
        .collect()
}
