//! A join of two streams of different types, in a bolt with two outputs of different types.

use std::{collections::HashMap, ops::Range};

use eyewall_runtime::*;

use crate::support::{Log, Numbers, on_each_transport, run, sink};

type User = (u64, &'static str);

const NEVER_VISITED: Port<u64> = Port::new("never visited");

struct Users(Range<u64>);

impl Spout for Users {
    type Out = User;
    type Id = ();

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(id) = self.0.next() else { return Ok(Next::Finished) };
        out.emit((id, &format!("user {id}")));
        Ok(Next::Emitted)
    }
}

/// Emits the name of each user who has visited.
#[derive(Default)]
struct Join {
    names: HashMap<u64, String>,
    visits: Vec<u64>,
}

impl Join {
    fn visit(&mut self, id: u64, out: &mut Output<str>) -> Result {
        assert_eq!(out.source().map(|source| source.component), Some("visits"));
        match self.names.remove(&id) {
            Some(name) => out.emit(&name),
            None => self.visits.push(id),
        }
        Ok(())
    }
}

impl Bolt for Join {
    type In = User;
    type Out = str;

    fn execute(&mut self, (id, name): (u64, &str), out: &mut Output<str>) -> Result {
        if self.visits.contains(&id) {
            out.emit(name);
        } else {
            self.names.insert(id, name.to_owned());
        }
        Ok(())
    }

    fn finish(&mut self, _: Drain, out: &mut Output<str>) -> Result {
        self.names.keys().for_each(|&id| out.to(NEVER_VISITED).emit(id));
        Ok(())
    }
}

struct Names(Log<String>);

impl Bolt for Names {
    type In = str;
    type Out = ();

    fn execute(&mut self, name: &str, _: &mut Output<()>) -> Result {
        self.0.push(name.to_owned());
        Ok(())
    }
}

#[test]
fn a_bolt_joins_two_streams_into_two_others() {
    on_each_transport(|config| {
        let (names, absent) = (Log::default(), Log::default());
        let status = run(config, |topology| {
            let users = topology.spout("users", |_| Users(100..400)).stream();
            let visits = topology.spout("visits", Numbers::new(100..300).open()).stream();
            let join = topology
                .bolt("join", |_| Join::default())
                .executors(3)
                .fields(&users, |(id, _)| Key::of(id))
                .subscribe_with(&visits, Grouping::fields(|id| Key::of(id)), Join::visit);
            let names = names.clone();
            topology.bolt("names", move |_| Names(names.clone())).shuffle(&join.stream());
            topology.bolt("absent", sink(&absent)).shuffle(&join.port(NEVER_VISITED));
        });
        status.unwrap();
        assert!(names.sorted().into_iter().eq((100..300).map(|id| format!("user {id}"))));
        assert!(absent.sorted().into_iter().eq(300..400));
    });
}
