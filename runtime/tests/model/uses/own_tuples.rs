//! A struct of one's own with a string in it, and a large tuple that is built in place.

use eyewall_runtime::{tuple::Plain, *};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::support::{Log, Numbers, on_each_transport, run};

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable)]
#[repr(C)]
struct Frame {
    number: u64,
    pixels: [u8; 200_000],
}

#[derive(Tuple)]
struct Finding<'a> {
    label: &'a str,
    brightness: u64,
}

struct Render;

impl Bolt for Render {
    type In = u64;
    type Out = Plain<Frame>;

    fn execute(&mut self, number: u64, out: &mut Output<Plain<Frame>>) -> Result {
        out.to_default().emit_with(|frame| {
            frame.number = number;
            frame.pixels.fill(number as u8);
        });
        Ok(())
    }
}

struct Inspect;

impl Bolt for Inspect {
    type In = Plain<Frame>;
    type Out = Finding<'static>;

    fn execute(&mut self, frame: &Frame, out: &mut Output<Self::Out>) -> Result {
        let brightness = frame.pixels.iter().map(|&pixel| u64::from(pixel)).sum();
        out.emit(Finding { label: &format!("frame {}", frame.number), brightness });
        Ok(())
    }
}

struct Record(Log<(String, u64)>);

impl Bolt for Record {
    type In = Finding<'static>;
    type Out = ();

    fn execute(&mut self, finding: Finding<'_>, _: &mut Output<()>) -> Result {
        self.0.push((finding.label.to_owned(), finding.brightness));
        Ok(())
    }
}

#[test]
fn frames_are_built_in_place_and_findings_are_borrowed() {
    on_each_transport(|config| {
        let findings = Log::default();
        let status = run(config, |topology| {
            let numbers = topology.spout("numbers", Numbers::new(0..8).open()).stream();
            let frames = topology.bolt("draw", |_| Render).shuffle(&numbers).stream();
            let found = topology.bolt("inspect", |_| Inspect).shuffle(&frames).stream();
            let findings = findings.clone();
            topology.bolt("record", move |_| Record(findings.clone())).shuffle(&found);
        });
        status.unwrap();
        assert!(findings.all().into_iter().eq((0..8).map(|n| (format!("frame {n}"), n * 200_000))));
    });
}
