//! The hash of a fields grouping. Saved state depends on it, so it must never change.

use eyewall_runtime::Key;

#[test]
fn keys_have_the_same_values_in_every_release() {
    let pinned = [
        (Key::of(""), 84_910_513),
        (Key::of("a"), 761_135_909),
        (Key::of("the"), 9_345_587),
        (Key::of("storm"), 51_897_594),
        (Key::of("topology"), 52_943_630),
        (Key::of("sixteen bytes ok"), 864_643_009),
        (Key::of("a key that is longer than two blocks"), 452_336_119),
        (Key::of(0), 84_910_513),
        (Key::of(1), 361_105_748),
        (Key::of(-1), 64_752_972),
        (Key::of(u64::MAX), 732_422_670),
        (Key::of(("eu", 7)), 954_405_752),
        (Key::of(Some(7)), 994_175_298),
    ];
    for (row, (key, index)) in pinned.into_iter().enumerate() {
        assert_eq!(key.task_index(1_000_000_000), index, "row {row}");
    }
}

#[test]
fn a_key_depends_on_values_and_their_bounds_but_not_on_types() {
    assert_eq!(Key::of(7_u8), Key::of(7_i64));
    assert_eq!(Key::of("ab"), Key::of(b"ab"));
    assert_ne!(Key::of(("ab", "c")), Key::of(("a", "bc")));
    assert_ne!(Key::of((1, 2)), Key::of((2, 1)));
    assert_ne!(Key::of(None::<u8>), Key::of(Some(0)));
    for len in 1..40 {
        for changed in 0..len {
            let mut bytes = vec![0; len];
            bytes[changed] = 1;
            assert_ne!(Key::of(bytes), Key::of(vec![0; len]));
        }
    }
}

#[test]
fn regular_keys_spread_evenly() {
    const KEYS: u64 = 32_000;
    let families: [fn(u64) -> Key; 7] = [
        Key::of,
        |n| Key::of(n * 64),
        |n| Key::of(n * 1000),
        |n| Key::of(n << 32),
        |n| Key::of(n.to_string()),
        |n| Key::of(format!("customer-account-{n:08}")),
        |n| Key::of((n / 100, n % 100)),
    ];
    for (family, key) in families.into_iter().enumerate() {
        let keys: Vec<_> = (0..KEYS).map(key).collect();
        for tasks in [2, 3, 4, 7, 10, 16, 64] {
            let mut shares = vec![0.0; tasks];
            keys.iter().for_each(|key| shares[key.task_index(tasks)] += 1.0);
            // Within five standard deviations of a random spread.
            let mean = KEYS as f64 / tasks as f64;
            let even = |share: &f64| (share - mean).abs() < 5.0 * mean.sqrt();
            assert!(shares.iter().all(even), "family {family}: {shares:?}");
        }
    }
}
