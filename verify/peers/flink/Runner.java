import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Usage: Runner QUERY EVENTS [KEY=VALUE]...
 *
 * <p>Runs the query once for each line of standard input, which names a directory for its rows and
 * checkpoints, and prints the seconds that it took. The one process stays warm between the runs.
 */
public final class Runner {
    private Runner() {}

    public static void main(String[] arguments) throws Exception {
        var settings = new HashMap<>(Map.ofEntries(
                Map.entry("parallelism.default", "2"),
                Map.entry("pipeline.object-reuse", "true"),
                Map.entry("pipeline.generic-types", "false"),
                Map.entry("pipeline.auto-watermark-interval", "20 ms"),
                Map.entry("execution.buffer-timeout.enabled", "false"),
                Map.entry("taskmanager.memory.segment-size", "128kb"),
                Map.entry("state.backend.type", "hashmap"),
                Map.entry("execution.checkpointing.interval", "1 s"),
                Map.entry("execution.checkpointing.mode", "EXACTLY_ONCE"),
                Map.entry("restart-strategy.type", "none"),
                Map.entry("rest.bind-address", "127.0.0.1"),
                Map.entry("jobmanager.bind-host", "127.0.0.1"),
                Map.entry("taskmanager.bind-host", "127.0.0.1")));
        for (int index = 2; index < arguments.length; index++) {
            String[] setting = arguments[index].split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String directory; (directory = requests.readLine()) != null; ) {
            System.out.println(run(arguments[0], Path.of(arguments[1]), Path.of(directory), settings));
        }
    }

    /** Returns the seconds from the first read until the job has committed its rows. */
    private static double run(String query, Path events, Path directory, Map<String, String> settings)
            throws Exception {
        var configuration = Configuration.fromMap(settings);
        configuration.setString("execution.checkpointing.dir", directory.resolve("state").toUri().toString());
        var environment = StreamExecutionEnvironment.createLocalEnvironment(configuration);
        var rows = new org.apache.flink.core.fs.Path(directory.resolve("rows").toUri());
        var sink = FileSink.forRowFormat(rows, new SimpleStringEncoder<String>()).build();
        new Queries(environment, events).rows(query).sinkTo(sink);

        RecordSource.STARTED.set(0);
        environment.executeAsync(query).getJobExecutionResult().get();
        return (System.nanoTime() - RecordSource.STARTED.get()) / 1e9;
    }
}
