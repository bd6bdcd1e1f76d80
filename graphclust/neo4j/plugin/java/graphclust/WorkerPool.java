package graphclust;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.neo4j.logging.Log;
import org.neo4j.procedure.TerminationGuard;

/** The server's workers. They start when first needed and are reused; calls beyond their number are queued. */
final class WorkerPool {
    static final long POLL_INTERVAL_MILLIS = 50; // how soon a cancelled query is noticed

    private static WorkerPool instance;

    final Settings settings;
    private final Semaphore permits;
    private final Deque<Worker> idleWorkers = new ArrayDeque<>();

    private WorkerPool(Settings settings) {
        this.settings = settings;
        permits = new Semaphore(settings.workers(), true);
    }

    static synchronized WorkerPool getInstance() {
        if (instance == null) {
            instance = new WorkerPool(Settings.read());
        }
        return instance;
    }

    /** Returns a live worker, which is the caller's until it is released. */
    Worker acquire(TerminationGuard guard, Log log) {
        acquirePermit(guard);
        try {
            Worker worker = pollIdleWorker();
            return worker != null ? worker : new Worker(settings, log);
        } catch (RuntimeException | Error failure) {
            permits.release();
            throw failure;
        }
    }

    synchronized void release(Worker worker) {
        idleWorkers.push(worker);
        permits.release();
    }

    private synchronized Worker pollIdleWorker() {
        idleWorkers.removeIf(worker -> !worker.isAlive());
        return idleWorkers.poll();
    }

    private void acquirePermit(TerminationGuard guard) {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(settings.waitSeconds());
        try {
            while (!permits.tryAcquire(POLL_INTERVAL_MILLIS, TimeUnit.MILLISECONDS)) {
                guard.check();
                if (System.nanoTime() - deadline > 0) {
                    throw new GraphclustException("All graphclust workers (" + settings.workers() + ") stayed busy for "
                            + settings.waitSeconds() + " s. Try again, or raise workers in graphclust.properties.");
                }
            }
        } catch (InterruptedException interrupt) {
            Thread.currentThread().interrupt();
            throw new GraphclustException("The call was interrupted while it waited for a graphclust worker.");
        }
    }
}
