//! libpq's `.pgpass`: lines of `host:port:database:user:password`.

use std::fs;
use std::path::Path;

use crate::StoreError;
use crate::error::Result;

/// The password on the first line that matches this host, port, database and user.
pub fn look_up(path: &Path, wanted: [&str; 4]) -> Result<Option<String>> {
    let bytes = match fs::read(path) {
        Ok(bytes) => bytes,
        // A service's home is often missing or hidden from it, and it may need no password.
        Err(_) if !path.is_file() => return Ok(None),
        Err(error) => return Err(StoreError::file("read the password file", path)(error)),
    };
    let password = String::from_utf8_lossy(&bytes).lines().find_map(|line| password_on(line, wanted));
    #[cfg(unix)]
    if password.is_some() {
        use std::os::unix::fs::MetadataExt;
        if fs::metadata(path).map_err(StoreError::file("read the password file", path))?.mode() & 0o077 != 0 {
            let path = path.display();
            return Err(StoreError::BadLocation(format!(
                "others have access to the password file {path}; chmod 600 it"
            )));
        }
    }
    Ok(password)
}

fn password_on(mut line: &str, wanted: [&str; 4]) -> Option<String> {
    for wanted in wanted {
        line = match line.strip_prefix("*:") {
            Some(rest) => rest,
            None => Some(split_field(line)).filter(|(field, _)| field == wanted)?.1?,
        };
    }
    Some(split_field(line).0)
}

/// The first field without its escapes, and what follows its colon.
fn split_field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    (field, None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_match_by_field_or_wildcard() {
        for (line, password) in [
            (r"\:\:1:5432:d:u:a\:b\\c", Some(r"a:b\c")),
            ("*:*:*:*:secret:ignored", Some("secret")),
            ("*:5433:*:*:secret", None),
            (r"\*:*:*:*:secret", None),
            ("#*:*:*:*:secret", None),
            ("*:*:*:u", None),
        ] {
            assert_eq!(password_on(line, ["::1", "5432", "d", "u"]).as_deref(), password, "{line}");
        }
    }
}
