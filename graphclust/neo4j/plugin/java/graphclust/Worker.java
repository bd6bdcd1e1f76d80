package graphclust;

import java.io.BufferedReader;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeUnit;
import org.neo4j.logging.Log;

/** One Python process, and the pipes to it. It serves one call at a time. */
final class Worker {
    final Encoder encoder;
    final Decoder decoder;

    private final Process process;
    private final Thread logger;
    private volatile String lastErrorLine = "";
    private volatile boolean killed;
    private boolean started;

    Worker(Settings settings, Log log) {
        ProcessBuilder builder = new ProcessBuilder(
                settings.python(),
                "-P", // the server's working directory is not searched for modules
                "-m",
                "graphclust.neo4j.plugin.worker",
                Long.toString(ProcessHandle.current().pid()));
        builder.environment().keySet().removeIf(name -> name.startsWith("NEO4J_")); // they may hold passwords
        builder.environment().put("PYTHONIOENCODING", "utf-8");
        try {
            process = builder.start();
        } catch (IOException failure) {
            throw new GraphclustException("The graphclust worker does not start: " + failure.getMessage()
                    + ". Run `graphclust neo4j install-plugin` again, from a Python that Neo4j's user may run.");
        }
        encoder = new Encoder(process.getOutputStream());
        decoder = new Decoder(process.getInputStream());
        logger = new Thread(() -> logErrorOutput(log), "graphclust-log");
        logger.setDaemon(true);
        logger.start();
    }

    void awaitStart() throws IOException {
        if (!started) {
            decoder.awaitStart();
            started = true;
        }
        lastErrorLine = "";
    }

    boolean isAlive() {
        return !killed && process.isAlive();
    }

    /** Through the handle, which leaves the pipes open for the thread that is using them. */
    void kill() {
        killed = true;
        process.descendants().forEach(ProcessHandle::destroyForcibly);
        process.toHandle().destroyForcibly();
    }

    /** Describes how the worker exited, once its pipes have failed. */
    String describeExit(IOException failure) {
        try {
            if (!process.waitFor(1, TimeUnit.SECONDS)) {
                return failure.getMessage();
            }
            logger.join(1000);
            return ("exit code " + process.exitValue() + ". " + lastErrorLine).strip();
        } catch (InterruptedException interrupt) {
            Thread.currentThread().interrupt();
            return failure.getMessage();
        }
    }

    private void logErrorOutput(Log log) {
        try (BufferedReader lines = process.errorReader(StandardCharsets.UTF_8)) {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                lastErrorLine = line;
                log.warn("graphclust worker: %s", line);
            }
        } catch (IOException closed) {
            log.debug("graphclust worker: %s", closed);
        }
    }
}
