import java.io.IOException;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SourceSplit;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;

/**
 * Reads one file of records for each subtask, and checkpoints its offset. It decodes on the task's
 * own thread, which spares the handover of Flink's file source.
 *
 * <p>Given several kinds of records, it merges their files by time. That keeps them closer together
 * than Flink's alignment of watermarks does, so few windows are open at once.
 */
final class RecordSource<T> implements Source<T, RecordSource.Position, Void> {
    private static final long serialVersionUID = 1;
    private static final int BUFFER_BYTES = 64 << 10;
    private static final int LONGEST_RECORD = 1024;
    private static final int RECORDS_IN_A_POLL = 256;

    /** When any reader of the current job was first polled, in nanoseconds. */
    static final AtomicLong STARTED = new AtomicLong();

    /** Takes one record from the buffer, and emits what the query needs of it. */
    interface Decoder<T> extends Serializable {
        void decode(ByteBuffer buffer, ReaderOutput<T> output);
    }

    /** The files of one kind of record, whose names are this prefix and the index of a subtask. */
    record Kind<T>(String prefix, Decoder<T> decoder) implements Serializable {}

    record Position(int kind, long offset) implements SourceSplit {
        @Override
        public String splitId() {
            return "file " + kind;
        }
    }

    private final List<Kind<T>> kinds;

    RecordSource(List<Kind<T>> kinds) {
        this.kinds = kinds;
    }

    @Override
    public Boundedness getBoundedness() {
        return Boundedness.BOUNDED;
    }

    @Override
    public SourceReader<T, Position> createReader(SourceReaderContext context) throws IOException {
        var inputs = new ArrayList<Input<T>>();
        for (var kind : kinds) {
            var file = FileChannel.open(Path.of(kind.prefix() + "." + context.getIndexOfSubtask()));
            inputs.add(new Input<>(file, kind.decoder()));
        }
        return new Reader(inputs);
    }

    @Override
    public SplitEnumerator<Position, Void> createEnumerator(SplitEnumeratorContext<Position> context) {
        return new NoSplits();
    }

    @Override
    public SplitEnumerator<Position, Void> restoreEnumerator(
            SplitEnumeratorContext<Position> context, Void checkpoint) {
        return new NoSplits();
    }

    @Override
    public SimpleVersionedSerializer<Position> getSplitSerializer() {
        return new SimpleVersionedSerializer<>() {
            @Override
            public int getVersion() {
                return 1;
            }

            @Override
            public byte[] serialize(Position position) {
                var bytes = ByteBuffer.allocate(Integer.BYTES + Long.BYTES);
                return bytes.putInt(position.kind()).putLong(position.offset()).array();
            }

            @Override
            public Position deserialize(int version, byte[] bytes) {
                var buffer = ByteBuffer.wrap(bytes);
                return new Position(buffer.getInt(), buffer.getLong());
            }
        };
    }

    @Override
    public SimpleVersionedSerializer<Void> getEnumeratorCheckpointSerializer() {
        return new SimpleVersionedSerializer<>() {
            @Override
            public int getVersion() {
                return 1;
            }

            @Override
            public byte[] serialize(Void nothing) {
                return new byte[0];
            }

            @Override
            public Void deserialize(int version, byte[] bytes) {
                return null;
            }
        };
    }

    /** One file, and the part of it that has been read and not yet decoded. */
    private static final class Input<T> {
        private final FileChannel file;
        private final Decoder<T> decoder;
        private final ByteBuffer buffer =
                ByteBuffer.allocateDirect(BUFFER_BYTES).order(ByteOrder.LITTLE_ENDIAN).flip();
        /** The offset in the file of the buffer's limit. */
        private long readTo;
        private boolean isAtEnd;

        Input(FileChannel file, Decoder<T> decoder) {
            this.file = file;
            this.decoder = decoder;
        }

        /** Returns whether there is another record, which is then whole in the buffer. */
        boolean hasRecord() throws IOException {
            while (buffer.remaining() < LONGEST_RECORD && !isAtEnd) {
                int read = file.read(buffer.compact(), readTo);
                buffer.flip();
                isAtEnd = read < 0;
                readTo += Math.max(read, 0);
            }
            return buffer.hasRemaining();
        }

        /** Returns the time of the next record, or the greatest time if there is none. */
        long nextTime() throws IOException {
            return hasRecord() ? buffer.getLong(buffer.position()) : Long.MAX_VALUE;
        }
    }

    // The interface declares that `close` may throw any exception, but this one throws no interrupt.
    @SuppressWarnings("try")
    private final class Reader implements SourceReader<T, Position> {
        private final List<Input<T>> inputs;

        Reader(List<Input<T>> inputs) {
            this.inputs = inputs;
        }

        @Override
        public InputStatus pollNext(ReaderOutput<T> output) throws IOException {
            if (STARTED.get() == 0) {
                STARTED.compareAndSet(0, System.nanoTime());
            }
            var oldest = inputs.get(0);
            for (var other : inputs.subList(1, inputs.size())) {
                if (other.nextTime() < oldest.nextTime()) {
                    oldest = other;
                }
            }
            if (!oldest.hasRecord()) {
                return InputStatus.END_OF_INPUT;
            }
            for (int count = 0; count < RECORDS_IN_A_POLL && oldest.hasRecord(); count++) {
                oldest.decoder.decode(oldest.buffer, output);
            }
            return InputStatus.MORE_AVAILABLE;
        }

        @Override
        public List<Position> snapshotState(long checkpoint) {
            var positions = new ArrayList<Position>();
            for (var input : inputs) {
                positions.add(new Position(positions.size(), input.readTo - input.buffer.remaining()));
            }
            return positions;
        }

        @Override
        public void addSplits(List<Position> restored) {
            restored.forEach(position -> inputs.get(position.kind()).readTo = position.offset());
        }

        @Override
        public CompletableFuture<Void> isAvailable() {
            return CompletableFuture.completedFuture(null);
        }

        @Override
        public void start() {}

        @Override
        public void notifyNoMoreSplits() {}

        @Override
        public void close() throws IOException {
            for (var input : inputs) {
                input.file.close();
            }
        }
    }

    /** Each reader knows its own file, so there is nothing to hand out. */
    private static final class NoSplits implements SplitEnumerator<Position, Void> {
        @Override
        public void start() {}

        @Override
        public void handleSplitRequest(int subtask, String host) {}

        @Override
        public void addSplitsBack(List<Position> splits, int subtask) {}

        @Override
        public void addReader(int subtask) {}

        @Override
        public Void snapshotState(long checkpoint) {
            return null;
        }

        @Override
        public void close() {}
    }
}
