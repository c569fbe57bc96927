//! The command's operations and their flags, and the help that is written from them.

pub struct Operation {
    pub name: &'static str,
    about: &'static str,
    /// Its one operand, and what that is.
    pub operand: Option<(&'static str, &'static str)>,
    pub flags: &'static [Flag],
}

pub struct Flag {
    pub short: Option<char>,
    pub long: &'static str,
    /// What its value is called, if it takes one.
    pub value: Option<&'static str>,
    about: &'static str,
}

const fn switch(long: &'static str, about: &'static str) -> Flag {
    Flag { short: None, long, value: None, about }
}

const fn valued(short: char, long: &'static str, value: &'static str, about: &'static str) -> Flag {
    Flag { short: Some(short), long, value: Some(value), about }
}

const fn on_topology(name: &'static str, about: &'static str, flags: &'static [Flag]) -> Operation {
    let operand = Some(("NAME", "The topology's name, or its id from `eyewall list`"));
    Operation { name, about, operand, flags }
}

#[rustfmt::skip]
pub const OPERATIONS: &[Operation] = &[
    Operation { name: "list", about: "Lists the running topologies", operand: None, flags: &[] },
    on_topology("status", "Shows a topology's workers, executors, tasks and lanes", &[
        switch("json", "Print it all as JSON"),
    ]),
    on_topology("top", "Shows live rates, queues and latencies, and names the bottleneck", &[
        valued('d', "delay", "SECS", "The time between two frames [default: 1]"),
        valued('n', "frames", "N", "Print this many frames, one below the other, and exit"),
    ]),
    on_topology("graph", "Prints a topology's graph, for Mermaid or for Graphviz", &[
        switch("dot", "Print Graphviz's DOT instead of Mermaid"),
    ]),
    on_topology("activate", "Has the spouts asked for tuples again", &[]),
    on_topology("deactivate", "Has the spouts no longer asked for tuples", &[]),
    on_topology("kill", "Stops the spouts, drains the topology and waits for its end", &[
        valued('w', "wait", "SECS", "The drain's limit, or 0 for no drain [default: topology.stop.timeout.secs]"),
    ]),
    on_topology("rebalance", "Changes the number of workers and executors", &[
        valued('n', "num-workers", "WORKERS", "The number of workers"),
        valued('e', "executor", "COMPONENT=N", "The number of a component's executors; may be repeated"),
        valued('w', "wait", "SECS", "The drain's limit [default: topology.stop.timeout.secs]"),
        switch("force", "Let tasks that cannot save their state change process, and start anew"),
    ]),
    Operation {
        name: "keys",
        about: "Makes the TLS keys for a topology's hosts: ca.pem, cert.pem and key.pem",
        operand: Some(("DIR", "The folder to make them in")),
        flags: &[],
    },
];

/// The help of the whole command.
pub fn overview() -> String {
    let rows = OPERATIONS.iter().map(|operation| (operation.name.to_owned(), operation.about));
    format!(
        "Shows and steers the Eyewall topologies that you run on this host.\n\n\
         Usage: eyewall COMMAND ...\n\n{}\n\
         `eyewall COMMAND --help` tells more, and `eyewall --version` gives the version.\n",
        columns(rows.collect())
    )
}

impl Operation {
    pub fn help(&self) -> String {
        let (mut usage, mut rows) = (format!("eyewall {}", self.name), Vec::new());
        if let Some((operand, about)) = self.operand {
            usage += &format!(" {operand}");
            rows.push((operand.to_owned(), about));
        }
        for Flag { short, long, value, about } in self.flags {
            let value = value.map_or(String::new(), |value| format!(" {value}"));
            let (brief, lead) = match short {
                Some(short) => (format!("-{short}"), format!("-{short},")),
                None => (format!("--{long}"), String::new()),
            };
            usage += &format!(" [{brief}{value}]");
            rows.push((format!("{lead:3} --{long}{value}"), about));
        }
        format!("{}.\n\nUsage: {usage}\n\n{}", self.about, columns(rows)).trim_end().to_owned()
            + "\n"
    }
}

fn columns(rows: Vec<(String, &str)>) -> String {
    let width = rows.iter().map(|(term, _)| term.len()).max().unwrap_or(0);
    rows.iter().map(|(term, about)| format!("  {term:width$}  {about}\n")).collect()
}
