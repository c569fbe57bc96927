//! A topic of a test's own, a spout that the test drives, and the log.

use std::{
    env, io,
    ops::Range,
    path::Path,
    sync::{Arc, LazyLock},
    time::Duration,
};

use eyewall_runtime::{
    Config, Context, Port, Spout,
    kafka::{KafkaBolt, KafkaSpout, OpenError, Record, RecordId},
    testing::{self, SpoutHarness},
};
use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    consumer::{BaseConsumer, Consumer},
    mocking::MockCluster,
    producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer},
};

use crate::support::{DEADLINE, Log, wait_until};

pub const DEAD: Port<Record> = Port::new("dead-letters");

/// Asked for an offset within a batch, Tansu 0.6.0 skips the rest of that batch. So on a broker each
/// record that a test resumes from gets a batch of its own, and on the mock it does not.
pub fn batching() -> (&'static str, &'static str) {
    ("batch.num.messages", if env::var("KAFKA_BOOTSTRAP").is_ok() { "1" } else { "10000" })
}

pub fn exactly_once(directory: &Path) -> Config {
    Config::new()
        .set("topology.guarantee", "exactly-once")
        .set("topology.state.dir", directory.join("state").to_str().unwrap())
        .set("topology.state.checkpoint.interval.ms", 100)
}

pub type Properties<'a> = &'a [(&'a str, &'a str)];

/// Where a topic is. Its consumer group has the same name.
#[derive(Clone)]
pub struct Address {
    pub brokers: String,
    pub name: String,
}

impl Address {
    pub fn spout(&self, more: Properties, task: &Context) -> Result<KafkaSpout, OpenError> {
        let properties = [
            ("bootstrap.servers", &*self.brokers),
            ("group.id", &self.name),
            ("auto.commit.interval.ms", "100"),
            ("heartbeat.interval.ms", "500"),
            ("session.timeout.ms", "6000"),
            ("fetch.wait.max.ms", "100"),
        ];
        KafkaSpout::open(properties.iter().chain(more).copied(), [&self.name], task)
    }

    /// Writes each number as its record's key and value.
    pub fn bolt(&self, more: Properties, task: &Context) -> Result<KafkaBolt<u64>, OpenError> {
        let properties = [("bootstrap.servers", &*self.brokers)];
        let properties = properties.iter().chain(more).copied();
        KafkaBolt::<u64>::open(properties, &self.name, task, |number, draft| {
            draft.key(number.to_string()).value(number.to_string());
            Ok(())
        })
    }
}

pub struct Topic {
    pub address: Address,
    partitions: i32,
    mock: Option<MockCluster<'static, DefaultProducerContext>>,
}

impl Topic {
    /// On the broker under test.
    pub fn new(partitions: i32) -> Self {
        Self::missing(env::var("KAFKA_BOOTSTRAP").ok(), partitions).create()
    }

    pub fn on_mock(partitions: i32) -> Self {
        Self::missing(None, partitions).create()
    }

    /// Not yet created, on these brokers or else on a mock.
    pub fn missing(brokers: Option<String>, partitions: i32) -> Self {
        LazyLock::force(&LOG);
        let mock = brokers.is_none().then(|| MockCluster::new(1).unwrap());
        let brokers = brokers.or(mock.as_ref().map(MockCluster::bootstrap_servers)).unwrap();
        let name = format!("eyewall-test-{:016x}", getrandom::u64().unwrap());
        Self { address: Address { brokers, name }, partitions, mock }
    }

    pub fn create(self) -> Self {
        let name = &self.address.name;
        if let Some(mock) = &self.mock {
            mock.create_topic(name, self.partitions, 1).unwrap();
        } else {
            let admin: AdminClient<_> = self.client().create().unwrap();
            let topic = NewTopic::new(name, self.partitions, TopicReplication::Fixed(1));
            let options = AdminOptions::new();
            let created = admin.create_topics([&topic], &options);
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            runtime.block_on(created).unwrap().remove(0).unwrap();
        }
        self
    }

    pub fn mock(&self) -> &MockCluster<'static, DefaultProducerContext> {
        self.mock.as_ref().unwrap()
    }

    pub fn client(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", &self.address.brokers).clone()
    }

    /// Writes the numbers to the partitions in turn.
    pub fn write(&self, numbers: Range<u64>) {
        let (name, value) = batching();
        let producer: BaseProducer = self.client().set(name, value).create().unwrap();
        for number in numbers {
            let (value, partition) = (number.to_string(), number as i32 % self.partitions);
            let record = BaseRecord::<(), _>::to(&self.address.name).partition(partition);
            producer.send(record.payload(&value)).unwrap();
        }
        producer.flush(DEADLINE).unwrap();
    }

    /// The group's offset in each partition, or 0 if it has none.
    pub fn committed(&self) -> Vec<i64> {
        let consumer: BaseConsumer =
            self.client().set("group.id", &self.address.name).create().unwrap();
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&self.address.name, 0, self.partitions - 1);
        let committed = consumer.committed_offsets(partitions, DEADLINE).unwrap();
        let offset = |offset| if let Offset::Offset(offset) = offset { offset } else { 0 };
        committed.elements().iter().map(|partition| offset(partition.offset())).collect()
    }

    #[track_caller]
    pub fn wait_for_commit(&self, offsets: &[i64]) {
        wait_until(&format!("{offsets:?} is committed"), || self.committed() == offsets);
    }

    /// A task that is named for the topic, so that its log lines can be told from other tests'.
    pub fn task(&self) -> Context {
        testing::context(&self.address.name, Config::new())
    }

    pub fn reader(&self, properties: Properties) -> Reader {
        Reader::new(self.address.spout(properties, &self.task()).unwrap())
    }

    /// The lines of the log that name the topic and hold `text`.
    pub fn logged(&self, text: &str) -> Vec<String> {
        let lines = LOG.all().into_iter();
        lines.filter(|line| line.contains(&self.address.name) && line.contains(text)).collect()
    }

    #[track_caller]
    pub fn wait_for_warning(&self, text: &str) {
        let warned = || self.logged(text).iter().any(|line| line.contains("WARN"));
        wait_until(&format!("{text:?} is logged"), warned);
    }
}

static LOG: LazyLock<Log<String>> = LazyLock::new(|| {
    struct Sink(Log<String>);

    impl io::Write for &Sink {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let line = String::from_utf8_lossy(bytes);
            eprint!("{line}");
            self.0.push(line.into_owned());
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let log = Log::default();
    tracing_subscriber::fmt().with_writer(Arc::new(Sink(log.clone()))).init();
    log
});

/// A numbered record that a spout has emitted.
#[derive(Clone, Copy, Debug)]
pub struct Emitted {
    pub id: RecordId,
    pub number: u64,
    pub partition: i32,
    pub offset: i64,
    pub is_letter: bool,
}

pub fn number(record: &Record) -> u64 {
    str::from_utf8(record.value.unwrap()).unwrap().parse().unwrap()
}

pub fn numbers(emitted: &[Emitted]) -> Vec<u64> {
    let mut numbers: Vec<_> = emitted.iter().map(|record| record.number).collect();
    numbers.sort_unstable();
    numbers
}

pub struct Reader(pub SpoutHarness<KafkaSpout>);

impl Reader {
    pub fn new(spout: KafkaSpout) -> Self {
        let quick = Duration::from_millis(1);
        Self(SpoutHarness::new(spout.backoff(quick, quick)).port(DEAD))
    }

    /// What the last call emitted.
    pub fn emitted(&mut self) -> Option<Emitted> {
        let id = self.0.take_tracked().pop()?;
        let letter = self.0.emitted_on(DEAD).pop();
        let record @ Record { partition, offset, .. } = letter.or(self.0.emitted().pop()).unwrap();
        Some(Emitted {
            id,
            number: number(&record),
            partition,
            offset,
            is_letter: letter.is_some(),
        })
    }

    /// All that the spout has to emit now.
    pub fn poll(&mut self) -> Vec<Emitted> {
        let mut all = Vec::new();
        while self.0.call(Spout::next).unwrap() == eyewall_runtime::Next::Emitted {
            all.extend(self.emitted());
        }
        all
    }

    /// All that it has emitted by the time that there are `count` or more.
    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<Emitted> {
        let mut all = Vec::new();
        wait_until(&format!("{count} records are emitted"), || {
            all.extend(self.poll());
            all.len() >= count
        });
        all
    }

    pub fn ack<'a>(&mut self, records: impl IntoIterator<Item = &'a Emitted>) {
        records.into_iter().for_each(|record| self.0.ack(record.id).unwrap());
    }

    /// Makes the last commit.
    pub fn close(mut self) {
        self.0.spout().close().unwrap();
    }
}
