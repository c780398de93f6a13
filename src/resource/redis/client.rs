//! The few commands that ramet gives a worktree's own Redis.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use crate::resource::failed;
use crate::text::regex;
use crate::{Context, Result};

const PATIENCE: Duration = Duration::from_secs(15);

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(port: u16) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Returns the reply as text. A refusal starts with `-`.
    fn ask(&mut self, command: &str) -> Result<String> {
        self.0
            .get_mut()
            .write_all(format!("{command}\r\n").as_bytes())?;
        let mut reply = String::new();
        self.0.read_line(&mut reply)?;
        // A longer reply is its length on one line, then that many bytes and a line's end.
        if let Some(length) = reply
            .strip_prefix('$')
            .and_then(|length| length.trim().parse::<u64>().ok())
        {
            reply.clear();
            self.0
                .by_ref()
                .take(length + 2)
                .read_to_string(&mut reply)?;
        }
        Ok(reply)
    }

    fn info(&mut self, section: &str) -> Result<String> {
        let info = self.ask(&format!("INFO {section}"))?;
        if !info.starts_with('#') {
            return Err(failed(format!("Redis answers: {}", info.trim())));
        }
        Ok(info)
    }

    pub fn is_empty(&mut self) -> Result<bool> {
        let has_keys = self.info("keyspace")?.contains("keys=");
        let has_functions = regex("number_of_libraries:[1-9]").is_match(&self.info("memory")?);
        Ok(!has_keys && !has_functions)
    }

    /// Waits while it reads its file, or writes it. Returns what it says of that afterwards.
    pub fn wait_for_disk(&mut self, cx: &Context) -> Result<String> {
        loop {
            let state = self.info("persistence")?;
            if !state.contains("\nloading:1") && !state.contains("rdb_bgsave_in_progress:1") {
                return Ok(state);
            }
            cx.check_cancelled()?;
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Has it write its data to its file, as that is now. Its clients go on meanwhile.
    pub fn save(&mut self, cx: &Context) -> Result<()> {
        self.wait_for_disk(cx)?;
        let reply = self.ask("BGSAVE")?;
        if reply.contains("in progress") {
            return self.save(cx);
        }
        if !reply.starts_with('+')
            || !self
                .wait_for_disk(cx)?
                .contains("rdb_last_bgsave_status:ok")
        {
            return Err(failed("Redis cannot save its data")
                .hint("`ramet logs` shows why. The disk may be full."));
        }
        Ok(())
    }
}
