import static org.apache.flink.api.common.typeinfo.Types.LONG;
import static org.apache.flink.api.common.typeinfo.Types.STRING;
import static org.apache.flink.api.common.typeinfo.Types.TUPLE;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.StringTokenizer;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/**
 * The queries, with the plans that Eyewall's side has. Filters and projections are done in the
 * source, windows aggregate as they go, and no type falls back on Kryo.
 */
final class Queries {
    private static final Duration DISORDER = Duration.ofSeconds(4);
    private static final Duration TEN_SECONDS = Duration.ofSeconds(10);
    private static final Duration SLIDE = Duration.ofSeconds(2);
    private static final Set<String> STATES = Set.of("or", "id", "ca");
    private static final long SHARDS = 64;
    private static final TypeInformation<long[]> LONGS =
            PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;
    private static final TypeInformation<Tuple2<Long, Long>> PAIR = TUPLE(LONG, LONG);
    private static final TypeInformation<Tuple3<Long, Long, Long>> TRIPLE = TUPLE(LONG, LONG, LONG);
    private static final TypeInformation<Tuple2<Long, String>> NAMED = TUPLE(LONG, STRING);

    private final StreamExecutionEnvironment environment;
    private final Path events;

    Queries(StreamExecutionEnvironment environment, Path events) {
        this.environment = environment;
        this.events = events;
    }

    /** Returns the rows of the query with this name. */
    DataStream<String> rows(String name) {
        return switch (name) {
            case "q3" -> localSellers();
            case "q5" -> hotAuctions();
            case "q7" -> highestBids();
            case "q8" -> newSellers();
            case "q11" -> sessions();
            case "words" -> wordCount();
            default -> throw new IllegalArgumentException("no query is named " + name);
        };
    }

    private <T> RecordSource.Kind<T> kind(String name, RecordSource.Decoder<T> decoder) {
        return new RecordSource.Kind<>(events.resolve(name).toString(), decoder);
    }

    private <T> DataStream<T> untimed(String name, TypeInformation<T> type, RecordSource.Decoder<T> decoder) {
        var source = new RecordSource<>(List.of(kind(name, decoder)));
        return environment.fromSource(source, WatermarkStrategy.noWatermarks(), name, type);
    }

    private <T> DataStream<T> timed(String name, TypeInformation<T> type, RecordSource.Decoder<T> decoder) {
        return timed(name, type, List.of(kind(name, decoder)));
    }

    private <T> DataStream<T> timed(String name, TypeInformation<T> type, List<RecordSource.Kind<T>> kinds) {
        WatermarkStrategy<T> watermarks = WatermarkStrategy.forBoundedOutOfOrderness(DISORDER);
        return environment.fromSource(new RecordSource<>(kinds), watermarks, name, type);
    }

    private static String text(ByteBuffer buffer) {
        byte[] bytes = new byte[Byte.toUnsignedInt(buffer.get())];
        buffer.get(bytes);
        return new String(bytes, StandardCharsets.UTF_8);
    }

    private static void skipText(ByteBuffer buffer) {
        int length = Byte.toUnsignedInt(buffer.get());
        buffer.position(buffer.position() + length);
    }

    /** Returns one field of each bid: the auction at offset 16, or the bidder at offset 24. */
    private DataStream<Long> bids(int offset) {
        return timed("bids", LONG, (buffer, output) -> {
            int start = buffer.position();
            buffer.position(start + 32);
            output.collect(buffer.getLong(start + offset), buffer.getLong(start));
        });
    }

    private DataStream<String> localSellers() {
        var sellers = untimed("persons", NAMED, (buffer, output) -> {
            buffer.getLong();
            long id = buffer.getLong();
            String state = text(buffer);
            if (STATES.contains(state)) {
                output.collect(Tuple2.of(id, text(buffer) + "\t" + text(buffer) + "\t" + state));
            } else {
                skipText(buffer);
                skipText(buffer);
            }
        });
        var auctions = untimed("auctions", PAIR, (buffer, output) -> {
            buffer.getLong();
            long id = buffer.getLong();
            long seller = buffer.getLong();
            if (buffer.getLong() == 10) {
                output.collect(Tuple2.of(seller, id));
            }
        });
        return sellers.connect(auctions)
                .keyBy(seller -> seller.f0, auction -> auction.f0, LONG)
                .process(new JoinSellers());
    }

    /** Counts in panes of one slide first, so that a bid updates one count and not five. */
    private DataStream<String> hotAuctions() {
        WindowFunction<Long, Tuple2<Long, Long>, Long, TimeWindow> pane =
                (auction, window, counts, out) -> out.collect(Tuple2.of(auction, counts.iterator().next()));
        WindowFunction<Tuple2<Long, Long>, Tuple3<Long, Long, Long>, Long, TimeWindow> total =
                (auction, window, sums, out) ->
                        out.collect(Tuple3.of(window.getEnd(), auction, sums.iterator().next().f1));
        var counts = bids(16)
                .keyBy(auction -> auction, LONG)
                .window(TumblingEventTimeWindows.of(SLIDE))
                .aggregate(new Count(), pane, LONGS, PAIR)
                .keyBy(count -> count.f0, LONG)
                .window(SlidingEventTimeWindows.of(TEN_SECONDS, SLIDE))
                .reduce((a, b) -> Tuple2.of(a.f0, a.f1 + b.f1), total, TRIPLE);
        WindowFunction<List<Tuple3<Long, Long, Long>>, String, Long, TimeWindow> rows =
                (end, window, best, out) -> {
                    for (var count : best.iterator().next()) {
                        out.collect(end + "\t" + count.f1 + "\t" + count.f2);
                    }
                };
        return counts.keyBy(count -> count.f0, LONG)
                .window(TumblingEventTimeWindows.of(SLIDE))
                .aggregate(new Highest(), rows, Types.LIST(TRIPLE), STRING);
    }

    /** Finds the highest bids of some shards of the auctions first, so that both cores share the work. */
    private DataStream<String> highestBids() {
        var bids = timed("bids", TRIPLE, (buffer, output) -> {
            long time = buffer.getLong();
            long price = buffer.getLong();
            output.collect(Tuple3.of(buffer.getLong(), buffer.getLong(), price), time);
        });
        WindowFunction<List<Tuple3<Long, Long, Long>>, Tuple3<Long, Long, Long>, Long, TimeWindow> pass =
                (shard, window, best, out) -> best.iterator().next().forEach(out::collect);
        WindowFunction<List<Tuple3<Long, Long, Long>>, String, Long, TimeWindow> rows =
                (all, window, best, out) -> {
                    for (var bid : best.iterator().next()) {
                        out.collect(window.getEnd() + "\t" + bid.f0 + "\t" + bid.f1 + "\t" + bid.f2);
                    }
                };
        return bids.keyBy(bid -> bid.f0 % SHARDS, LONG)
                .window(TumblingEventTimeWindows.of(TEN_SECONDS))
                .aggregate(new Highest(), pass, Types.LIST(TRIPLE), TRIPLE)
                .keyBy(bid -> 0L, LONG)
                .window(TumblingEventTimeWindows.of(TEN_SECONDS))
                .aggregate(new Highest(), rows, Types.LIST(TRIPLE), STRING);
    }

    /** One source and a running aggregate, which unlike Flink's window join keeps no list of records. */
    private DataStream<String> newSellers() {
        RecordSource.Kind<Tuple2<Long, String>> persons = kind("persons", (buffer, output) -> {
            long time = buffer.getLong();
            long id = buffer.getLong();
            skipText(buffer);
            output.collect(Tuple2.of(id, text(buffer)), time);
            skipText(buffer);
        });
        RecordSource.Kind<Tuple2<Long, String>> sellers = kind("auctions", (buffer, output) -> {
            int start = buffer.position();
            buffer.position(start + 32);
            output.collect(Tuple2.of(buffer.getLong(start + 16), ""), buffer.getLong(start));
        });
        TypeInformation<Tuple2<String, Boolean>> seen = TUPLE(STRING, Types.BOOLEAN);
        WindowFunction<Tuple2<String, Boolean>, String, Long, TimeWindow> rows = (id, window, both, out) -> {
            var person = both.iterator().next();
            if (!person.f0.isEmpty() && person.f1) {
                out.collect(id + "\t" + person.f0 + "\t" + window.getStart());
            }
        };
        return timed("events", NAMED, List.of(persons, sellers))
                .keyBy(event -> event.f0, LONG)
                .window(TumblingEventTimeWindows.of(TEN_SECONDS))
                .aggregate(new NameAndAuction(), rows, seen, STRING);
    }

    private DataStream<String> sessions() {
        WindowFunction<Long, String, Long, TimeWindow> rows = (bidder, window, counts, out) ->
                out.collect(bidder + "\t" + counts.iterator().next() + "\t" + window.getStart() + "\t" + window.getEnd());
        return bids(24)
                .keyBy(bidder -> bidder, LONG)
                .window(EventTimeSessionWindows.withGap(TEN_SECONDS))
                .aggregate(new Count(), rows, LONGS, STRING);
    }

    private DataStream<String> wordCount() {
        return untimed("lines", STRING, (buffer, output) -> output.collect(text(buffer)))
                .flatMap((String line, Collector<String> out) -> {
                    for (var words = new StringTokenizer(line); words.hasMoreTokens(); ) {
                        out.collect(words.nextToken());
                    }
                }, STRING)
                .keyBy(word -> word, STRING)
                .process(new CountWords());
    }

    /** Counts in an array, so that adding boxes no number. */
    private static final class Count implements AggregateFunction<Long, long[], Long> {
        private static final long serialVersionUID = 1;

        @Override
        public long[] createAccumulator() {
            return new long[1];
        }

        @Override
        public long[] add(Long value, long[] count) {
            count[0]++;
            return count;
        }

        @Override
        public long[] merge(long[] count, long[] other) {
            count[0] += other[0];
            return count;
        }

        @Override
        public Long getResult(long[] count) {
            return count[0];
        }
    }

    /** Keeps the records whose last field is the highest. */
    private static final class Highest implements AggregateFunction<
            Tuple3<Long, Long, Long>, List<Tuple3<Long, Long, Long>>, List<Tuple3<Long, Long, Long>>> {
        private static final long serialVersionUID = 1;

        @Override
        public List<Tuple3<Long, Long, Long>> createAccumulator() {
            return new ArrayList<>();
        }

        @Override
        public List<Tuple3<Long, Long, Long>> add(Tuple3<Long, Long, Long> value, List<Tuple3<Long, Long, Long>> best) {
            int order = best.isEmpty() ? 1 : Long.compare(value.f2, best.get(0).f2);
            if (order > 0) {
                best.clear();
            }
            if (order >= 0) {
                // Flink reuses the object that it passes in.
                best.add(value.copy());
            }
            return best;
        }

        @Override
        public List<Tuple3<Long, Long, Long>> merge(
                List<Tuple3<Long, Long, Long>> best, List<Tuple3<Long, Long, Long>> other) {
            other.forEach(value -> add(value, best));
            return best;
        }

        @Override
        public List<Tuple3<Long, Long, Long>> getResult(List<Tuple3<Long, Long, Long>> best) {
            return best;
        }
    }

    /** Keeps a person's name, and whether an auction, which has no name, has come. */
    private static final class NameAndAuction implements AggregateFunction<
            Tuple2<Long, String>, Tuple2<String, Boolean>, Tuple2<String, Boolean>> {
        private static final long serialVersionUID = 1;

        @Override
        public Tuple2<String, Boolean> createAccumulator() {
            return Tuple2.of("", false);
        }

        @Override
        public Tuple2<String, Boolean> add(Tuple2<Long, String> event, Tuple2<String, Boolean> seen) {
            if (event.f1.isEmpty()) {
                seen.f1 = true;
            } else {
                seen.f0 = event.f1;
            }
            return seen;
        }

        @Override
        public Tuple2<String, Boolean> merge(Tuple2<String, Boolean> seen, Tuple2<String, Boolean> other) {
            return Tuple2.of(seen.f0.isEmpty() ? other.f0 : seen.f0, seen.f1 || other.f1);
        }

        @Override
        public Tuple2<String, Boolean> getResult(Tuple2<String, Boolean> seen) {
            return seen;
        }
    }

    /** Keeps each seller for good, and the auctions that come before their seller. */
    private static final class JoinSellers
            extends KeyedCoProcessFunction<Long, Tuple2<Long, String>, Tuple2<Long, Long>, String> {
        private static final long serialVersionUID = 1;
        /** A seller's columns once they have come, and until then the seller's auctions. */
        private transient ValueState<Tuple2<String, List<Long>>> seller;

        @Override
        public void open(OpenContext context) {
            TypeInformation<Tuple2<String, List<Long>>> type = TUPLE(STRING, Types.LIST(LONG));
            seller = getRuntimeContext().getState(new ValueStateDescriptor<>("seller", type));
        }

        @Override
        public void processElement1(Tuple2<Long, String> person, Context context, Collector<String> out)
                throws IOException {
            var known = seller.value();
            if (known == null) {
                seller.update(Tuple2.of(person.f1, List.of()));
                return;
            }
            for (long auction : known.f1) {
                out.collect(person.f1 + "\t" + auction);
            }
            known.setFields(person.f1, List.of());
        }

        @Override
        public void processElement2(Tuple2<Long, Long> auction, Context context, Collector<String> out)
                throws IOException {
            var known = seller.value();
            if (known == null) {
                seller.update(Tuple2.of("", new ArrayList<>(List.of(auction.f1))));
            } else if (known.f0.isEmpty()) {
                known.f1.add(auction.f1);
            } else {
                out.collect(known.f0 + "\t" + auction.f1);
            }
        }
    }

    /** Emits each word's count at the end of the input. */
    private static final class CountWords extends KeyedProcessFunction<String, String, String> {
        private static final long serialVersionUID = 1;
        private transient ValueState<long[]> count;

        @Override
        public void open(OpenContext context) {
            count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", LONGS));
        }

        @Override
        public void processElement(String word, Context context, Collector<String> out) throws IOException {
            long[] known = count.value();
            if (known == null) {
                count.update(new long[] {1});
                context.timerService().registerEventTimeTimer(Long.MAX_VALUE);
            } else {
                // The heap backend returns the stored array itself, and copies it first during a checkpoint.
                known[0]++;
            }
        }

        @Override
        public void onTimer(long time, OnTimerContext context, Collector<String> out) throws IOException {
            out.collect(context.getCurrentKey() + "\t" + count.value()[0]);
        }
    }
}
