package graphclust;

/** A failure whose message is meant for the caller of a procedure. It has no cause: Neo4j would show that instead. */
final class GraphclustException extends RuntimeException {
    private static final long serialVersionUID = 1;

    GraphclustException(String message) {
        super(message);
    }
}
