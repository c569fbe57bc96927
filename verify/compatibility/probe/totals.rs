//! A topology with state: it adds the numbers below `probe.end` up in seventeen accounts.
//!
//! With `probe.finish=true` the input ends there, and each account is printed as
//! `ACCOUNT TASK TOTAL`. Otherwise the topology waits to be stopped, and prints `acked N` once the
//! first `N` numbers are counted.

use std::collections::BTreeMap;

use eyewall_runtime::{
    Bolt, Config, Context, Drain, Failure, Key, Next, Output, Result, Spout, SpoutOutput, Topology,
    Tuple, tuple::Serde,
};

const ACCOUNTS: u64 = 17;

#[derive(Tuple)]
struct Payment<'a> {
    account: &'a str,
    amount: u64,
    reference: Option<u32>,
}

/// A task's index, and the total of each of its accounts.
type Totals = Serde<(usize, BTreeMap<String, u64>)>;

struct Payments {
    next: u64,
    acked: u64,
    end: u64,
    finish: bool,
}

impl Payments {
    fn open(task: &Context) -> Result<Self> {
        let end = task.config().get("probe.end")?.unwrap_or(0);
        let finish = task.config().get("probe.finish")?.unwrap_or(false);
        Ok(Self { next: 0, acked: 0, end, finish })
    }
}

impl Spout for Payments {
    type Out = Payment<'static>;
    type Id = u64;

    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        if self.next >= self.end {
            return Ok(if self.finish { Next::Finished } else { Next::Idle });
        }
        let amount = self.next;
        let account = format!("account-{}", amount % ACCOUNTS);
        let reference = amount.is_multiple_of(2).then_some(amount as u32);
        out.emit_tracked(amount, Payment { account: &account, amount, reference });
        self.next += 1;
        Ok(Next::Emitted)
    }

    fn ack(&mut self, _: u64, _: &mut SpoutOutput<Self>) -> Result {
        self.acked += 1;
        if self.acked == self.end && !self.finish {
            println!("acked {}", self.acked);
        }
        Ok(())
    }

    fn fail(&mut self, number: u64, why: Failure, _: &mut SpoutOutput<Self>) -> Result {
        Err(format!("payment {number} failed: {why:?}").into())
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.next.to_le_bytes().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        self.next = u64::from_le_bytes(state.try_into()?);
        self.acked = self.next;
        println!("restored at {}", self.next);
        Ok(())
    }
}

struct Accounts {
    index: usize,
    totals: BTreeMap<String, u64>,
}

impl Bolt for Accounts {
    type In = Payment<'static>;
    type Out = Totals;

    fn execute(&mut self, payment: Payment<'_>, _: &mut Output<Totals>) -> Result {
        let Payment { account, amount, reference } = payment;
        if reference != amount.is_multiple_of(2).then_some(amount as u32) {
            return Err(format!("payment {amount} has the reference {reference:?}").into());
        }
        *self.totals.entry(account.to_owned()).or_default() += amount;
        Ok(())
    }

    fn finish(&mut self, why: Drain, out: &mut Output<Totals>) -> Result {
        if why == Drain::EndOfInput {
            out.emit((self.index, self.totals.clone()));
        }
        Ok(())
    }

    fn save(&self) -> Result<Option<Vec<u8>>> {
        let lines = self.totals.iter().map(|(account, total)| format!("{account} {total}\n"));
        Ok(Some(lines.collect::<String>().into()))
    }

    fn restore(&mut self, state: &[u8]) -> Result {
        for line in str::from_utf8(state)?.lines() {
            let (account, total) = line.split_once(' ').ok_or("a line has no total")?;
            self.totals.insert(account.to_owned(), total.parse()?);
        }
        Ok(())
    }
}

struct Report;

impl Bolt for Report {
    type In = Totals;
    type Out = ();

    fn execute(&mut self, input: (usize, BTreeMap<String, u64>), _: &mut Output<()>) -> Result {
        let (index, totals) = input;
        for (account, total) in totals {
            println!("{account} {index} {total}");
        }
        Ok(())
    }
}

/// Each setting is `key=value`, or the path of a `storm.yaml`.
pub fn run(name: &str, settings: &[&str]) -> Result {
    let mut topology = Topology::builder(name);
    let payments = topology.spout("payments", Payments::open).stream();
    let open = |task: &Context| Accounts { index: task.task_index(), totals: BTreeMap::new() };
    // The name needs escaping to become a file name.
    let accounts = topology.bolt("accounts/é.v1", open).executors(2).tasks(5);
    let totals = accounts.fields(&payments, |payment| Key::of(payment.account)).stream();
    topology.bolt("report", |_| Report).replaceable().global(&totals);
    let topology = topology.build()?;
    eyewall_runtime::serve_if_worker(&[&topology]);

    let mut config = Config::new();
    for setting in settings {
        config = if setting.contains('=') {
            config.assign(setting)?
        } else {
            config.merge(Config::load(setting)?)
        };
    }
    topology.run(config)?;
    Ok(())
}
