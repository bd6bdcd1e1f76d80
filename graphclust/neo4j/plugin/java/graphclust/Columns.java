package graphclust;

import java.lang.reflect.Array;
import java.util.Arrays;
import java.util.List;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.NotFoundException;
import org.neo4j.graphdb.Transaction;

/** Access to the worker's columns, each of which is a list or an array of numbers. */
final class Columns {
    private Columns() {}

    static int getLength(Object column) {
        return column instanceof List<?> list ? list.size() : Array.getLength(column);
    }

    /** An empty column stands for nulls. */
    static Object getValue(Object column, int row) {
        if (column instanceof List<?> list) {
            return list.isEmpty() ? null : list.get(row);
        }
        return column instanceof long[] integers ? (Object) integers[row] : (Object) ((double[]) column)[row];
    }

    /** Null for a node that another transaction has deleted since it was read. */
    static Node findNode(Transaction transaction, Object elementId) {
        try {
            return transaction.getNodeByElementId((String) elementId);
        } catch (NotFoundException deleted) {
            return null;
        }
    }

    static List<Node> findNodes(Transaction transaction, Object elementIds) {
        return ((List<?>) elementIds).stream().map(elementId -> findNode(transaction, elementId)).toList();
    }

    static List<Long> toLongs(Object array) {
        return array == null ? null : Arrays.stream((long[]) array).boxed().toList();
    }

    static Double toDouble(Object number) {
        return number == null ? null : ((Number) number).doubleValue();
    }
}
