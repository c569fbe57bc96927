//! Reading a configuration: from files as people save them, and from `key=value`.

use eyewall_runtime::*;

use crate::{lines::utf16, support::*};

fn load(bytes: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("storm.yaml");
    std::fs::write(&path, bytes).unwrap();
    Config::load(path)
}

fn workers(config: Config) -> Result<usize, RunError> {
    let status = run(config, |topology| drop(topology.spout("in", Numbers::new(0..0).open())));
    Ok(status?.workers.len())
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let clean = "# two\ntopology.workers: 2\nname: Zoë\n";
    let texts = [
        clean,
        "\u{feff}topology.workers: 2\r\nname: Zoë\r\n",
        "topology.workers: 2\rname: Zoë\r",
        "---\ntopology.workers: \"2\" # quoted\n\nname: 'Zoë'\n...\n",
        " topology.workers : 2.0  \n name: Zoë",
        "topology.workers:\t2\nname:\tZoë\n",
        "topology:\n  workers: 2\nname: Zoë\n",
        "{\"topology.workers\": 2, \"name\": \"Zo\\u00eb\"}",
        "base: &base {topology.workers: 2, name: other}\n<<: *base\nname: Zoë\n",
    ];
    let wide = [utf16(clean, u16::to_le_bytes), utf16(clean, u16::to_be_bytes)];
    for bytes in texts.map(Vec::from).into_iter().chain(wide) {
        println!("{}", bytes.escape_ascii());
        let config = load(bytes).unwrap();
        assert_eq!(config.get("name"), Ok(Some("Zoë".to_owned())));
        assert_eq!(workers(config), Ok(2));
    }
}

#[test]
fn nothing_and_null_give_the_default() {
    for text in ["", "\u{feff}", "# none\n", "---\n", "topology.workers:", "topology.workers: ~"] {
        assert_eq!(workers(load(text).unwrap()), Ok(1), "{text:?}");
    }
    let config = Config::new().set("topology.workers", 2).assign("topology.workers=null");
    assert_eq!(workers(config.unwrap()), Ok(1));
}

#[test]
fn a_broken_file_gets_its_line_and_the_cause() {
    let broken: [(&[u8], &str); 8] = [
        (
            b"topology.workers: 1\nb: 2\ntopology.workers: 3\n",
            ":3: \"topology.workers\" is set twice",
        ),
        (b"a: 1\nb: caf\xe9\n", ":2: this is not UTF-8"),
        (b"a: 1\nb: \0\n", ":2: there is a NUL byte"),
        (b"# note\ntopology.workers=2\n", ":2: expected `key: value`"),
        (b"topology.workers:2\n", ":1: expected `key: value`"),
        (b"a: 1\n---\nb: 2\n", ":3: a second document"),
        (b"a:\n\t- 1\n", ":2: tabs"),
        (b"a: 1\n  b: 2\n", ":2: "),
    ];
    for (bytes, expected) in broken {
        let error = load(bytes).unwrap_err().to_string();
        assert!(error.contains(&format!("storm.yaml{expected}")), "{error}");
    }
    let error = workers(load("a: 1\r\ntopology.workers: many\r\n").unwrap()).unwrap_err();
    assert!(error.to_string().contains("storm.yaml:2: topology.workers is \"many\""), "{error}");
    let error = Config::load("/nonexistent/storm.yaml").unwrap_err().to_string();
    assert!(error.starts_with("cannot read /nonexistent/storm.yaml: No such file"), "{error}");
}

#[test]
fn whatever_is_set_later_wins_however_it_is_nested() -> Result {
    let nested = || load("alerts:\n  heat.limit: 2\n  cold: {limit: 5}\n");
    let config = Config::new().set("alerts.heat.limit", 1).set("other", 1).merge(nested()?);
    assert_eq!(config.get("alerts.heat.limit")?, Some(2));
    assert_eq!((config.get("alerts.cold.limit")?, config.get("other")?), (Some(5), Some(1)));
    assert_eq!(config.assign("alerts.heat.limit = 3")?.get("alerts.heat.limit")?, Some(3));
    Ok(())
}

#[test]
fn an_assignment_is_text_unless_it_is_quoted_or_in_brackets() -> Result {
    let value = |assignment| Config::new().assign(assignment).map(|c| c.value("k").cloned());
    assert_eq!(value("k=a: b # c=d")?, Some("a: b # c=d".into()));
    assert_eq!(value("k='null'")?, Some("null".into()));
    assert_eq!(value("k=[1, 2]")?, Some([1, 2].into()));
    assert_eq!(value("k=")?, None);
    assert!(["k", "=1", "k=[1", "k='a"].into_iter().all(|wrong| value(wrong).is_err()));
    Ok(())
}

#[test]
fn a_list_or_a_quoted_string_may_go_on_at_any_column_as_in_storm() -> Result {
    let seeds = Value::from(["a", "b"]);
    let cases = [
        ("k: [\n\"a\",\n\"b\"\n]\n", "k", seeds.clone()),
        ("k: [a,\r\nb]\r\n", "k", seeds.clone()),
        ("outer:\n    k: [\n  a, # first\nb,\n    ]\n", "outer.k", seeds),
        ("k: {\nx: 1,\ny: 2\n}\n", "k.y", "2".into()),
        ("k: \"-Xmx1g\n-Dfoo=\\\"é\\\"\n\n-Dbar\"\n", "k", "-Xmx1g -Dfoo=\"é\"\n-Dbar".into()),
        ("é:\n  k: 'it''s\rhere'\n", "é.k", "it's here".into()),
    ];
    for (text, key, expected) in cases {
        let config = load(format!("before: |\n  [\n  \"\n{text}topology.workers: 2\n"))?;
        assert_eq!(config.value(key), Some(&expected), "{text}");
        assert_eq!(config.value("before"), Some(&"[\n\"\n".into()));
        assert_eq!(config.get("topology.workers")?, Some(2));
    }

    let error = workers(load("k: [\na\n]\ntopology.workers: many\n")?).unwrap_err();
    assert!(error.to_string().contains("storm.yaml:4: topology.workers"), "{error}");
    for unclosed in ["k: [a\nb: 2\nc: 3\n", "k: \"a\nb: 2\n", "k: 'a\nb: 'c'\n"] {
        assert!(load(unclosed).is_err(), "{unclosed}");
    }
    Ok(())
}

#[test]
fn a_key_set_twice_is_an_error_only_if_it_is_the_runtimes_and_the_values_differ() -> Result {
    let config = load("nimbus.seeds: [a]\nnimbus.seeds: [b]\nown: {x: 1, y: 2, x: 3}\n")?;
    assert_eq!(config.value("nimbus.seeds"), Some(&["b"].into()));
    assert_eq!(config.value("own").unwrap().to_string(), r#"{"x": 3, "y": 2}"#);
    assert_eq!(workers(load("topology.workers: 2\ntopology: {workers: '0x2'}\n")?), Ok(2));

    for text in [
        "topology.workers: 2\ntopology: {workers: 3}\n",
        "topology: {workers: 2, workers: 3}\n",
        "topology.state.dir: a_b\ntopology.state.dir: ab\n",
        "topology.hosts: [{name: a, name: b}]\n",
    ] {
        let error = load(text).unwrap_err().to_string();
        assert!(error.contains("is set twice, to"), "{error}");
    }
    assert!(Config::new().assign("topology.hosts=[{name: a, name: b}]").is_err());
    Ok(())
}

#[test]
fn of_several_merged_maps_the_first_wins() -> Result {
    let config = load("a: &a {x: 1, z: 1}\nb: &b {x: 2, y: 2}\nc:\n  <<: [*a, *b]\n  z: 3\n")?;
    let merged = ["c.x", "c.y", "c.z"].map(|key| config.get::<u8>(key).unwrap());
    assert_eq!(merged, [Some(1), Some(2), Some(3)]);
    assert!(load("c:\n  <<: [1]\n").unwrap_err().to_string().contains(":2: `<<` takes a map"));
    Ok(())
}

#[test]
fn whole_numbers_may_be_hexadecimal_octal_or_binary() -> Result {
    let config = load("a: 0x4_00\nb: -0b101\nc: 0o17\nd: 010\ntopology.workers: 0x2\n")?;
    let numbers = ["a", "b", "c", "d"].map(|key| config.get::<i32>(key).unwrap());
    assert_eq!(numbers, [Some(1024), Some(-5), Some(15), Some(10)]);
    assert_eq!(config.get("a")?, Some("0x4_00".to_owned()));
    assert_eq!(workers(config), Ok(2));
    Ok(())
}
