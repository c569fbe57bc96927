//! A camera, a recorder that sees every frame, and a viewer that sees only the newest.
//!
//! Run each in a terminal of its own. Start them, kill them and start them again in any order.
//!
//! ```sh
//! cargo run -p eyewall-shm --example frames camera
//! cargo run -p eyewall-shm --example frames recorder
//! cargo run -p eyewall-shm --example frames viewer
//! ```

use std::{
    convert::Infallible,
    env,
    error::Error,
    io::{self, Write},
    process::ExitCode,
    thread,
    time::Duration,
};

use eyewall_shm::{Builder, Channel, RecvError};

/// A frame has 1280 by 720 pixels of four bytes. It is written once, and both readers read it there.
const FRAME_BYTES: usize = 1280 * 720 * 4;
/// This lets the recorder fall four frames behind before the camera has to wait.
const CAPACITY: usize = 16 << 20;
const FRAME_INTERVAL: Duration = Duration::from_millis(33);
/// The viewer is slower than the camera, so it skips frames.
const DRAWING_TIME: Duration = Duration::from_millis(200);

const USAGE: &str = "usage: frames camera|recorder|viewer [NAME]";

/// Each part runs until it is killed or fails.
type Outcome = Result<Infallible, Box<dyn Error>>;

fn main() -> ExitCode {
    let part = env::args().nth(1).unwrap_or_default();
    let name = env::args().nth(2).unwrap_or("frames".into());
    let Err(error) = run(&part, &name, &mut io::stdout());
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

/// Plays one part on the channel called `name`, and writes a line to `log` for each frame.
pub(crate) fn run(part: &str, name: &str, log: &mut dyn Write) -> Outcome {
    let play = match part {
        "camera" => camera,
        "recorder" => recorder,
        "viewer" => viewer,
        _ => return Err(USAGE.into()),
    };
    play(&Builder::one_to_many(4).capacity(CAPACITY).open(name)?, log)
}

fn camera(channel: &Channel, log: &mut dyn Write) -> Outcome {
    let mut sender = channel.sender()?;
    loop {
        let mut frame = sender.reserve(FRAME_BYTES)?;
        let number = frame.sequence();
        frame.fill(shade(number));
        frame.publish();
        writeln!(log, "took frame {number}")?;
        thread::sleep(FRAME_INTERVAL);
    }
}

fn recorder(channel: &Channel, log: &mut dyn Write) -> Outcome {
    let mut receiver = channel.receiver()?;
    loop {
        match receiver.recv() {
            Ok(frame) => {
                check(&frame, frame.sequence())?;
                writeln!(log, "recorded frame {} of camera {}", frame.sequence(), frame.sender())?;
            }
            Err(exit @ RecvError::Gone { .. }) => writeln!(log, "{exit}")?,
            Err(error) => return Err(error.into()),
        }
    }
}

fn viewer(channel: &Channel, log: &mut dyn Write) -> Outcome {
    let mut receiver = channel.lossy_receiver()?;
    loop {
        match receiver.recv_latest() {
            Ok(frame) => {
                // The camera goes on meanwhile, but does not write over a frame that is borrowed.
                thread::sleep(DRAWING_TIME);
                check(&frame, frame.sequence())?;
                writeln!(log, "showed frame {} and skipped {}", frame.sequence(), frame.skipped())?;
            }
            Err(exit @ RecvError::Gone { .. }) => writeln!(log, "{exit}")?,
            Err(error) => return Err(error.into()),
        }
    }
}

/// The camera films a grey that gets lighter with each frame.
fn shade(number: u64) -> u8 {
    number as u8
}

/// Checks one byte in every page of the frame.
fn check(frame: &[u8], number: u64) -> Result<(), String> {
    if frame.len() == FRAME_BYTES && frame.iter().step_by(4096).all(|&byte| byte == shade(number)) {
        return Ok(());
    }
    Err(format!("frame {number} is not the one that the camera took"))
}
