package graphclust;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.neo4j.exceptions.KernelException;
import org.neo4j.graphdb.QueryExecutionType.QueryType;
import org.neo4j.graphdb.Result;
import org.neo4j.graphdb.Transaction;
import org.neo4j.graphdb.schema.ConstraintDefinition;
import org.neo4j.graphdb.schema.ConstraintType;
import org.neo4j.kernel.api.KernelTransaction;
import org.neo4j.kernel.impl.coreapi.InternalTransaction;
import org.neo4j.logging.Log;
import org.neo4j.procedure.TerminationGuard;

/** One call of a procedure: it hands the arguments to a worker, and runs its requests in the caller's transaction. */
final class ProcedureCall {
    private static final ScheduledExecutorService POLLER = Executors.newSingleThreadScheduledExecutor(task -> {
        Thread thread = new Thread(task, "graphclust-cancellation");
        thread.setDaemon(true);
        return thread;
    });
    private static final long NAME_LOCK_OFFSET = 1L << 62;
    private static final ThreadLocal<Boolean> IS_IN_CALL = ThreadLocal.withInitial(() -> false);

    private final Transaction transaction;
    private final TerminationGuard guard;
    private final Worker worker;
    private RuntimeException databaseError; // the first that Neo4j raised, which fails the transaction
    private boolean isFinished;

    private ProcedureCall(Transaction transaction, TerminationGuard guard, Worker worker) {
        this.transaction = transaction;
        this.guard = guard;
        this.worker = worker;
    }

    /** Returns the procedure's rows. The worker is released before the first is consumed. */
    static Stream<Object[]> execute(Transaction transaction, TerminationGuard guard, Log log, Object... request) {
        if (IS_IN_CALL.get()) {
            throw new GraphclustException("The query of a graphclust procedure cannot call another one.");
        }
        WorkerPool pool = WorkerPool.getInstance();
        Worker worker = pool.acquire(guard, log);
        List<?> columns;
        try {
            IS_IN_CALL.set(true);
            columns = new ProcedureCall(transaction, guard, worker).runWorker(pool.settings, request);
        } finally {
            IS_IN_CALL.remove();
            pool.release(worker);
        }
        return IntStream.range(0, Columns.getLength(columns.get(0)))
                .mapToObj(row -> columns.stream().map(column -> Columns.getValue(column, row)).toArray());
    }

    private List<?> runWorker(Settings settings, Object[] request) {
        long interval = WorkerPool.POLL_INTERVAL_MILLIS;
        Future<?> poller = POLLER.scheduleWithFixedDelay(
                this::killIfCancelled, interval, interval, TimeUnit.MILLISECONDS);
        List<?> lastMessage = null;
        try {
            lastMessage = serveRequests(settings, request);
        } catch (IOException failure) {
            guard.check();
            throw new GraphclustException("The graphclust worker died (" + worker.describeExit(failure)
                    + "). Nothing was written, and the next call gets a new worker. If it recurs, check the machine's"
                    + " memory and Neo4j's log.");
        } finally {
            finish(poller, lastMessage != null);
        }
        if (databaseError != null) {
            throw databaseError; // as it is, so that drivers still retry a deadlock
        }
        if (lastMessage.get(0).equals("failed")) {
            throw new GraphclustException((String) lastMessage.get(1));
        }
        return (List<?>) lastMessage.get(1);
    }

    /** Serves the worker's requests, and returns its last message. */
    private List<?> serveRequests(Settings settings, Object[] request) throws IOException {
        worker.awaitStart();
        worker.encoder.write(List.of(Procedures.FINGERPRINT, settings.properties()));
        List<Object> references = worker.encoder.writeArguments(request);
        while (true) {
            worker.encoder.flush();
            List<?> message = (List<?>) worker.decoder.read(references);
            if (message.get(0).equals("done") || message.get(0).equals("failed")) {
                return message;
            }
            worker.encoder.write(serveRequest(message));
        }
    }

    /** Sends the rows of one request, and returns what ends them: true, or the text of Neo4j's error. */
    private Object serveRequest(List<?> fields) throws IOException {
        try {
            switch ((String) fields.get(0)) {
                case "run" -> run(get(fields, 1), get(fields, 2));
                case "describe" -> describe(get(fields, 1), get(fields, 2));
                case "constraints" -> sendUniqueConstraints();
                case "lock" -> lockName(get(fields, 1));
                default -> runBulkOperation(fields);
            }
            return true;
        } catch (RuntimeException failure) {
            databaseError = databaseError == null ? failure : databaseError;
            return failure.toString();
        }
    }

    @SuppressWarnings("unchecked")
    private static <T> T get(List<?> message, int index) {
        return (T) message.get(index);
    }

    private void runBulkOperation(List<?> fields) throws IOException {
        try (BulkOperations bulk = new BulkOperations(getKernel(), this::send)) {
            switch ((String) fields.get(0)) {
                case "relationships" -> bulk.sendRelationships(
                        get(fields, 1), get(fields, 2), get(fields, 3), get(fields, 4));
                case "properties" -> bulk.sendProperties(get(fields, 1), get(fields, 2));
                case "swap" -> bulk.swapProperties(get(fields, 1), get(fields, 2), get(fields, 3), get(fields, 4));
                case "nodes" -> bulk.createNodes(get(fields, 1), get(fields, 2), get(fields, 3));
                case "create" -> bulk.createRelationships(
                        get(fields, 1), get(fields, 2), get(fields, 3), get(fields, 4));
                default -> throw new IOException("The worker sent the unknown request " + fields.get(0));
            }
        } catch (KernelException failure) {
            throw new GraphclustException(failure.getUserMessage(getKernel().tokenRead()));
        }
    }

    /** Sends the name, labels and properties of each. The modes READ and WRITE do not include SHOW CONSTRAINTS. */
    private void sendUniqueConstraints() {
        for (ConstraintDefinition constraint : transaction.schema().getConstraints()) {
            if (constraint.isConstraintType(ConstraintType.UNIQUENESS)
                    || constraint.isConstraintType(ConstraintType.NODE_KEY)) {
                List<String> properties = new ArrayList<>();
                constraint.getPropertyKeys().forEach(properties::add);
                send(List.of(constraint.getName(), List.of(constraint.getLabel().name()), properties));
            }
        }
    }

    /** Neo4j's API locks only entities, so this locks a node id that no store can reach. Deadlocks are detected. */
    private void lockName(String name) {
        long id = NAME_LOCK_OFFSET + Integer.toUnsignedLong(name.hashCode());
        getKernel().locks().acquireExclusiveNodeLock(id);
    }

    private KernelTransaction getKernel() {
        return ((InternalTransaction) transaction).kernelTransaction();
    }

    private void run(String text, Map<String, Object> parameters) throws IOException {
        try (Result result = transaction.execute(text, parameters)) {
            List<String> columns = result.columns();
            result.accept(row -> {
                List<Object> values = new ArrayList<>(columns.size());
                for (String column : columns) {
                    values.add(row.get(column));
                }
                send(values);
                return true;
            });
        }
    }

    private void describe(String text, Map<String, Object> parameters) {
        try (Result plan = transaction.execute("EXPLAIN " + text, parameters)) {
            send(List.of(plan.columns(), plan.getQueryExecutionType().queryType() == QueryType.READ_ONLY));
        }
    }

    private void send(Object row) {
        try {
            worker.encoder.write(row);
        } catch (IOException | RuntimeException failure) {
            worker.kill(); // the pipe holds a partial row
            throw new GraphclustException(failure.toString());
        }
    }

    private synchronized void killIfCancelled() {
        try {
            if (!isFinished) {
                guard.check();
            }
        } catch (RuntimeException cancelled) {
            worker.kill();
        }
    }

    private synchronized void finish(Future<?> poller, boolean isPipeUsable) {
        isFinished = true;
        poller.cancel(false);
        if (!isPipeUsable) {
            worker.kill();
        }
    }
}
