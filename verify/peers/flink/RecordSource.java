import java.io.IOException;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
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

    record Position(long offset) implements SourceSplit {
        @Override
        public String splitId() {
            return "file";
        }
    }

    private final String prefix;
    private final Decoder<T> decoder;

    RecordSource(Path prefix, Decoder<T> decoder) {
        this.prefix = prefix.toString();
        this.decoder = decoder;
    }

    @Override
    public Boundedness getBoundedness() {
        return Boundedness.BOUNDED;
    }

    @Override
    public SourceReader<T, Position> createReader(SourceReaderContext context) throws IOException {
        return new Reader(FileChannel.open(Path.of(prefix + "." + context.getIndexOfSubtask())));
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
                return ByteBuffer.allocate(Long.BYTES).putLong(position.offset()).array();
            }

            @Override
            public Position deserialize(int version, byte[] bytes) {
                return new Position(ByteBuffer.wrap(bytes).getLong());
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

    // The interface declares that `close` may throw any exception, but this one throws no interrupt.
    @SuppressWarnings("try")
    private final class Reader implements SourceReader<T, Position> {
        private final FileChannel file;
        private final ByteBuffer buffer =
                ByteBuffer.allocateDirect(BUFFER_BYTES).order(ByteOrder.LITTLE_ENDIAN).flip();
        /** The offset in the file of the buffer's limit. */
        private long readTo;
        private boolean isAtEnd;

        Reader(FileChannel file) {
            this.file = file;
        }

        @Override
        public InputStatus pollNext(ReaderOutput<T> output) throws IOException {
            if (STARTED.get() == 0) {
                STARTED.compareAndSet(0, System.nanoTime());
            }
            for (int count = 0; count < RECORDS_IN_A_POLL; count++) {
                while (buffer.remaining() < LONGEST_RECORD && !isAtEnd) {
                    int read = file.read(buffer.compact(), readTo);
                    buffer.flip();
                    isAtEnd = read < 0;
                    readTo += Math.max(read, 0);
                }
                if (!buffer.hasRemaining()) {
                    return InputStatus.END_OF_INPUT;
                }
                decoder.decode(buffer, output);
            }
            return InputStatus.MORE_AVAILABLE;
        }

        @Override
        public List<Position> snapshotState(long checkpoint) {
            return List.of(new Position(readTo - buffer.remaining()));
        }

        @Override
        public void addSplits(List<Position> restored) {
            readTo = restored.get(0).offset();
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
            file.close();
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
