import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Comparator;
import java.util.stream.Stream;
import org.neo4j.cli.AdminTool;
import org.neo4j.cli.ExecutionContext;
import org.neo4j.server.CommunityBootstrapper;
import org.neo4j.server.NeoBootstrapper;

/**
 * Runs Neo4j in a home directory (the first argument), for as long as its parent process (the second) lives. If the
 * third is "temporary", the directory is deleted when the parent dies.
 *
 * <p>The password comes on standard input, so it is on no command line, and the default password never works. Standard
 * output gets the one line "ready"; all else goes to standard error.
 */
public final class Launcher {
    private static final long STOP_TIMEOUT_MILLIS = 20_000; // enough for a checkpoint
    private static final long POLL_INTERVAL_MILLIS = 100;
    private static FileChannel lockChannel; // a field, because a collected channel drops its lock

    public static void main(String[] arguments) throws Exception {
        Path home = Path.of(arguments[0]);
        Path conf = home.resolve("conf");
        PrintStream parent = System.out;
        System.setOut(System.err);
        String password = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).readLine();
        if (password == null) {
            return;
        }
        long parentId = Long.parseLong(arguments[1]);
        Path temporaryDirectory = arguments[2].equals("temporary") ? home : null;
        Thread watcher = new Thread(() -> stopWithParent(parentId, temporaryDirectory), "parent-watch");
        watcher.setDaemon(true);
        watcher.start();

        // A server whose parent was just killed may still be closing this directory.
        lockChannel = FileChannel.open(
                home.resolve("run/server.lock"), StandardOpenOption.CREATE, StandardOpenOption.WRITE);
        lockChannel.lock();

        int status = 0;
        if (!Files.exists(home.resolve("data/dbms/auth.ini"))) {
            ExecutionContext context = new ExecutionContext(home, conf);
            status = AdminTool.execute(context, "dbms", "set-initial-password", "--", password);
        }
        if (status == 0) {
            status = NeoBootstrapper.start(
                    new CommunityBootstrapper(), "--home-dir=" + home, "--config-dir=" + conf, "--console-mode");
        }
        if (status != 0) {
            System.exit(status);
        }
        parent.println("ready");
        parent.flush();
    }

    /** Polls, since a fork of the parent would keep the pipe open. Any further input is a request to stop. */
    private static void stopWithParent(long parentId, Path temporaryDirectory) {
        try {
            while (getParentId() == parentId && System.in.available() == 0) {
                Thread.sleep(POLL_INTERVAL_MILLIS);
            }
            if (temporaryDirectory != null && getParentId() != parentId) {
                try (Stream<Path> paths = Files.walk(temporaryDirectory)) {
                    paths.sorted(Comparator.reverseOrder()).forEach(path -> path.toFile().delete());
                }
            } else {
                new Thread(() -> System.exit(0)).start();
                Thread.sleep(STOP_TIMEOUT_MILLIS);
            }
        } catch (IOException | UncheckedIOException | InterruptedException failure) {
            failure.printStackTrace();
        }
        Runtime.getRuntime().halt(1);
    }

    private static long getParentId() {
        return ProcessHandle.current().parent().map(ProcessHandle::pid).orElse(-1L);
    }
}
