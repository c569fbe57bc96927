//! Users' names are escaped for each format that they are written in.

use eyewall_runtime::{Config, Context, Port, Result};

use crate::{
    rig::*,
    support::{Log, Numbers, assert_contains, each},
};

const ODD: &str = "-a\"]; \\n<b>&`#|{x=1} 語\u{202e}";

#[test]
fn an_odd_name_is_escaped_for_each_reader() {
    let name = unique("../ @eyewall/\"") + " ";
    let topology = build(&name, |topology| {
        let numbers = Numbers::new(0..u64::MAX).tracked(&Log::default());
        let numbers = topology.spout("numbers", numbers.open()).stream();
        let open = |task: &Context| -> Result<_> {
            task.counter(ODD)?;
            Ok(each(|_, _| std::thread::sleep(std::time::Duration::from_millis(1))))
        };
        let odd = topology.bolt(ODD, open).tasks(2).shuffle(&numbers);
        let stream = odd.port(Port::<u64>::new("\"side\""));
        topology.bolt("end", |_| each(|_, _| {})).global(&stream);
    });
    let running = topology.start_local(with_metrics(light_load(Config::new()))).unwrap();

    let status = json(&name);
    assert_eq!([&status["name"], &status["tasks"][0]["component"]], [&*name, ODD]);
    let label = "-a\\\"]; \\\\n<b>&`#|{x=1} 語\u{202e}";
    let series = format!("component=\"{label}\",task=\"1\",name=\"{label}\"}} 0\n");
    assert_contains(&get(&running, "/metrics").1, &series);

    let mermaid = eyewall(&["graph", &name]);
    let label =
        "-a#34;#93;#59; #92;n#60;b#62;#38;#96;#35;#124;#123;x#61;1#125; 語#92;u#123;202e#125;";
    assert_contains(&mermaid, &format!("c1[\"{label}<br>1 executor, 2 tasks\"]"));
    assert_contains(&mermaid, "c1 -->|\"#34;side#34;<br>global\"| c2");
    let dot = eyewall(&["graph", &name, "--dot"]);
    assert_contains(&dot, r#"label="-a\"]; \\n<b>&amp;`#|{x=1} 語\\u{202e}\n1 executor"#);

    for args in [&["status", &name][..], &["top", &name, "-n", "1", "-d", "0.1"]] {
        assert_contains(&eyewall(args), &ODD.replace('\u{202e}', r"\u{202e}"));
    }
    assert!(!eyewall(&["status", &name, "--json"]).contains('\u{202e}'));
    assert!(!refusal(&["rebalance", &name, "-e", "\x1b[2J=1"]).contains('\x1b'));
    eyewall(&["rebalance", &name, "-e", &format!("{ODD}=2")]);
}
