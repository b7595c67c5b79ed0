//! The prompt, from the argument and standard input.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

const MAX_BYTES: usize = 8 << 20;
/// CI systems and other agents leave a pipe open that they never write to.
const FIRST_BYTE: Duration = Duration::from_secs(3);
const NEXT_BYTE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("there is no prompt; give it as an argument or on standard input")]
    Empty,
    #[error("standard input is over the limit of 8 MiB; save it in the project and name the file")]
    TooLarge,
    #[error("standard input is not UTF-8 text; convert it, or save it and name the file")]
    NotText,
    #[error("cannot read standard input: {0}")]
    Io(#[from] io::Error),
}

/// With no argument, or `-`, standard input is the prompt. Beside an argument it
/// is context, and a silent pipe is given up on unless `wait` is set.
pub fn read_prompt(argument: Option<&str>, wait: bool) -> Result<String, InputError> {
    let wait = wait || argument == Some("-");
    let argument = argument.filter(|&text| text != "-");
    let input = if io::stdin().is_terminal() && !wait {
        String::new()
    } else {
        read_input(wait || argument.is_none())?
    };
    let input = input.trim_start_matches('\u{feff}').trim_end();
    match (argument.filter(|text| !text.trim().is_empty()), input) {
        (None, "") => Err(InputError::Empty),
        (None, input) => Ok(input.into()),
        (Some(argument), "") => Ok(argument.into()),
        (Some(argument), input) => Ok(format!("{argument}\n\n<stdin>\n{input}\n</stdin>")),
    }
}

fn read_input(wait: bool) -> Result<String, InputError> {
    let mut bytes = Vec::new();
    let mut chunk = vec![0; 64 << 10];
    loop {
        let patience = if bytes.is_empty() { FIRST_BYTE } else { NEXT_BYTE };
        if !is_readable((!wait).then_some(patience))? {
            let seconds = patience.as_secs();
            let how = if bytes.is_empty() { "without it" } else { "with what it had sent" };
            crate::activity::line(&format!(
                "Standard input was silent for {seconds} s, so CLAT goes on {how}. \
                 Use --stdin to wait for its end, or </dev/null to skip the wait."
            ));
            if !bytes.is_empty() {
                bytes.extend(b"\n[The input had not ended here.]");
            }
            break;
        }
        match rustix::io::read(io::stdin(), &mut chunk) {
            // `nohup` leaves standard input open for writing only.
            Ok(0) | Err(Errno::BADF) => break,
            Ok(length) if bytes.len() + length > MAX_BYTES => return Err(InputError::TooLarge),
            Ok(length) => bytes.extend(&chunk[..length]),
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(error) => return Err(io::Error::from(error).into()),
        }
    }
    if bytes.contains(&0) {
        return Err(InputError::NotText);
    }
    // One stray byte in a piped diff or log is no reason to refuse all of it.
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn is_readable(patience: Option<Duration>) -> io::Result<bool> {
    let stdin = io::stdin();
    let limit = patience.and_then(|patience| Timespec::try_from(patience).ok());
    let ready = || poll(&mut [PollFd::new(&stdin, PollFlags::IN)], limit.as_ref());
    Ok(rustix::io::retry_on_intr(ready)? > 0)
}

/// A file that a flag names. An error is for the user.
pub fn read_file(file: &std::path::Path, max_bytes: usize) -> Result<String, String> {
    let (name, mut text) = (file.display(), String::new());
    let read = std::fs::File::open(file)
        .and_then(|it| it.take(max_bytes as u64 + 1).read_to_string(&mut text));
    match read {
        Ok(bytes) if bytes > max_bytes => {
            Err(format!("{name} is over the limit of {} KiB", max_bytes >> 10))
        }
        Ok(_) => Ok(text.trim_start_matches('\u{feff}').into()),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err(format!("{name} is not UTF-8; save it as that"))
        }
        Err(error) => Err(format!("cannot read {name}: {error}")),
    }
}
