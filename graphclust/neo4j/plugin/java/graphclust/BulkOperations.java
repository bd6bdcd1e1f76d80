package graphclust;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.regex.Pattern;
import org.eclipse.collections.api.set.primitive.IntSet;
import org.eclipse.collections.impl.factory.primitive.IntSets;
import org.eclipse.collections.impl.map.mutable.primitive.IntObjectHashMap;
import org.eclipse.collections.impl.set.mutable.primitive.IntHashSet;
import org.neo4j.exceptions.KernelException;
import org.neo4j.graphdb.Direction;
import org.neo4j.internal.kernel.api.NodeCursor;
import org.neo4j.internal.kernel.api.PropertyCursor;
import org.neo4j.internal.kernel.api.RelationshipScanCursor;
import org.neo4j.internal.kernel.api.RelationshipTraversalCursor;
import org.neo4j.internal.kernel.api.TokenRead;
import org.neo4j.internal.kernel.api.exceptions.EntityNotFoundException;
import org.neo4j.kernel.api.KernelTransaction;
import org.neo4j.storageengine.api.PropertySelection;
import org.neo4j.storageengine.api.RelationshipSelection;
import org.neo4j.values.storable.NumberValue;
import org.neo4j.values.storable.TextValue;
import org.neo4j.values.storable.Value;
import org.neo4j.values.storable.Values;

/**
 * Reads and writes that are several times faster than in Cypher. The protocol in store.py specifies them.
 *
 * <p>They use the kernel's cursors, as Cypher does, so the caller's privileges and uncommitted changes apply. Only
 * methods that have the same signature in all supported releases are called, so that one jar runs on all of them.
 */
final class BulkOperations implements AutoCloseable {
    private static final int BLOCK_SIZE = 1 << 13; // relationships in one row, which bounds the heap that a read uses
    private static final IntSet NO_LABELS = IntSets.immutable.empty();
    // Matches at least each text that Cypher's toFloat converts, without an exception for each one that it does not.
    private static final Pattern NUMBER =
            Pattern.compile("(?s)[\\x00- ]*+[-+]?(NaN|Inf.*|0[xXo].*|[\\d._]++([eE][-+]?[\\d_]++)?[fFdD]?)[\\x00- ]*");

    private final KernelTransaction kernel;
    private final Consumer<Object> rows;
    private final NodeCursor node;
    private final PropertyCursor properties;
    private final long[] starts = new long[BLOCK_SIZE];
    private final long[] ends = new long[BLOCK_SIZE];
    private final double[] values = new double[BLOCK_SIZE];
    private final IntHashSet numericKeys = new IntHashSet();
    private int weightKey;
    private int count;

    BulkOperations(KernelTransaction kernel, Consumer<Object> rows) {
        this.kernel = kernel;
        this.rows = rows;
        node = kernel.cursors().allocateNodeCursor(kernel.cursorContext(), kernel.memoryTracker());
        properties = kernel.cursors().allocatePropertyCursor(kernel.cursorContext(), kernel.memoryTracker());
    }

    @Override
    public void close() {
        properties.close();
        node.close();
    }

    /**
     * Sends the relationships of these types that start at these nodes or, if {@code ids} is null, anywhere. The last
     * row holds the names of the properties that may be numeric.
     */
    void sendRelationships(long[] ids, List<String> typeNames, String property, boolean findsNumericNames)
            throws KernelException {
        TokenRead tokens = kernel.tokenRead();
        int[] types = typeNames.stream().mapToInt(tokens::relationshipType).filter(type -> type >= 0).toArray();
        weightKey = property == null ? -1 : tokens.propertyKey(property);
        PropertySelection keys = findsNumericNames ? PropertySelection.ALL_PROPERTIES : selectProperties(weightKey);
        if (types.length > 0 && ids == null) {
            scanRelationships(RelationshipSelection.selection(types, Direction.OUTGOING), keys);
        } else if (types.length > 0) {
            expandNodes(ids, RelationshipSelection.selection(types, Direction.OUTGOING), keys);
        }
        sendBlock();
        List<String> numericNames = new ArrayList<>();
        for (int key : numericKeys.toArray()) {
            numericNames.add(tokens.propertyKeyName(key));
        }
        rows.accept(numericNames);
    }

    /** Sends the ids of the nodes that have any of the properties, followed by a list for each property. */
    void sendProperties(long[] ids, List<String> names) {
        int[] keys = names.stream().mapToInt(kernel.tokenRead()::propertyKey).toArray();
        PropertySelection selection = selectProperties(keys);
        List<List<Object>> columns = new ArrayList<>();
        for (int i = 0; i <= keys.length; i++) {
            columns.add(new ArrayList<>());
        }
        for (long id : ids) {
            IntObjectHashMap<Value> stored = seekNode(id) ? readProperties(selection) : null;
            if (stored != null && stored.notEmpty()) {
                columns.get(0).add(id);
                for (int i = 0; i < keys.length; i++) {
                    columns.get(i + 1).add(stored.getIfAbsent(keys[i], () -> Values.NO_VALUE).asObject());
                }
            }
        }
        rows.accept(columns);
    }

    /** Sends the rows whose node now has the first property's new value. */
    void swapProperties(long[] ids, List<String> names, List<?> newColumns, List<?> oldColumns) throws KernelException {
        int[] keys = getOrCreateKeys(names);
        PropertySelection selection = selectProperties(keys);
        long[] swappedRows = new long[ids.length];
        int swappedCount = 0;
        for (int row = 0; row < ids.length; row++) {
            kernel.locks().acquireExclusiveNodeLock(ids[row]); // first, because it may wait for the node's deletion
            if (seekNode(ids[row]) && swapRow(row, keys, selection, newColumns, oldColumns)) {
                swappedRows[swappedCount++] = row;
            }
        }
        rows.accept(List.of(Arrays.copyOf(swappedRows, swappedCount)));
    }

    /** Creates nodes with one label, and sends their ids. */
    void createNodes(Long nodeCount, String labelName, Map<String, ?> columns) throws KernelException {
        int[] labels = {kernel.tokenWrite().labelGetOrCreateForName(labelName)};
        int[] keys = getOrCreateKeys(new ArrayList<>(columns.keySet()));
        List<?> keyColumns = new ArrayList<>(columns.values());
        long[] ids = new long[Math.toIntExact(nodeCount)];
        for (int row = 0; row < ids.length; row++) {
            ids[row] = kernel.dataWrite().nodeCreateWithLabels(labels);
            kernel.dataWrite().nodeApplyChanges(ids[row], NO_LABELS, NO_LABELS, getProperties(keys, keyColumns, row));
        }
        rows.accept(List.of(ids));
    }

    /** Creates a relationship for each pair whose nodes both still exist. */
    void createRelationships(long[] first, long[] second, String typeName, Map<String, ?> columns)
            throws KernelException {
        int type = kernel.tokenWrite().relationshipTypeGetOrCreateForName(typeName);
        int[] keys = getOrCreateKeys(new ArrayList<>(columns.keySet()));
        List<?> keyColumns = new ArrayList<>(columns.values());
        for (int row = 0; row < first.length; row++) {
            long relationship;
            try {
                relationship = kernel.dataWrite().relationshipCreate(first[row], type, second[row]);
            } catch (EntityNotFoundException deleted) {
                continue;
            }
            kernel.dataWrite().relationshipApplyChanges(relationship, getProperties(keys, keyColumns, row));
        }
    }

    private void scanRelationships(RelationshipSelection selection, PropertySelection keys) {
        try (RelationshipScanCursor cursor =
                kernel.cursors().allocateRelationshipScanCursor(kernel.cursorContext(), kernel.memoryTracker())) {
            kernel.dataRead().allRelationshipsScan(cursor);
            while (cursor.next()) {
                if (selection.test(cursor.type())) {
                    cursor.properties(properties, keys);
                    append(cursor.sourceNodeReference(), cursor.targetNodeReference());
                }
            }
        }
    }

    private void expandNodes(long[] ids, RelationshipSelection selection, PropertySelection keys) {
        try (RelationshipTraversalCursor cursor =
                kernel.cursors().allocateRelationshipTraversalCursor(kernel.cursorContext(), kernel.memoryTracker())) {
            for (long id : ids) {
                if (seekNode(id)) {
                    node.relationships(cursor, selection);
                    while (cursor.next()) {
                        cursor.properties(properties, keys);
                        append(cursor.sourceNodeReference(), cursor.targetNodeReference());
                    }
                }
            }
        }
    }

    /** Appends a relationship, whose selected properties are under the cursor. */
    private void append(long start, long end) {
        starts[count] = start;
        ends[count] = end;
        values[count] = Double.NaN;
        while (properties.next()) {
            Value value = properties.propertyValue();
            if (properties.propertyKey() == weightKey) {
                values[count] = value instanceof NumberValue number ? number.doubleValue() : Double.NaN;
                break;
            }
            if (value instanceof NumberValue
                    || value instanceof TextValue text && NUMBER.matcher(text.stringValue()).matches()) {
                numericKeys.add(properties.propertyKey());
            }
        }
        if (++count == BLOCK_SIZE) {
            sendBlock();
        }
    }

    private void sendBlock() {
        rows.accept(List.of(Arrays.copyOf(starts, count), Arrays.copyOf(ends, count), Arrays.copyOf(values, count)));
        count = 0;
    }

    /** Swaps the properties of the node under the cursor. Values compare as in Cypher, whatever their stored type. */
    private boolean swapRow(int row, int[] keys, PropertySelection selection, List<?> newColumns, List<?> oldColumns)
            throws KernelException {
        IntObjectHashMap<Value> stored = readProperties(selection);
        IntObjectHashMap<Value> changes = new IntObjectHashMap<>(keys.length);
        boolean hasNewValue = false;
        for (int i = 0; i < keys.length; i++) {
            Value storedValue = stored.getIfAbsent(keys[i], () -> Values.NO_VALUE);
            Value newValue = getValue(newColumns.get(i), row);
            boolean isOwned = storedValue == Values.NO_VALUE || storedValue.equals(getValue(oldColumns.get(i), row));
            boolean isEqual = storedValue == newValue || storedValue.equals(newValue);
            if (isOwned && !isEqual) {
                changes.put(keys[i], newValue); // NO_VALUE removes the property
            }
            hasNewValue |= i == 0 && newValue != Values.NO_VALUE && (isOwned || isEqual);
        }
        if (changes.notEmpty()) {
            kernel.dataWrite().nodeApplyChanges(node.nodeReference(), NO_LABELS, NO_LABELS, changes);
        }
        return hasNewValue;
    }

    /** Reads properties of the node under the cursor, by key. */
    private IntObjectHashMap<Value> readProperties(PropertySelection selection) {
        IntObjectHashMap<Value> stored = new IntObjectHashMap<>(0);
        node.properties(properties, selection);
        while (properties.next()) {
            stored.put(properties.propertyKey(), properties.propertyValue());
        }
        return stored;
    }

    /** A negative key stands for a name that no property has. */
    private static PropertySelection selectProperties(int... keys) {
        int[] known = Arrays.stream(keys).filter(key -> key >= 0).toArray();
        return known.length == 0 ? PropertySelection.NO_PROPERTIES : PropertySelection.selection(known);
    }

    /** Moves the cursor to a node, and returns whether it exists. */
    private boolean seekNode(long id) {
        kernel.dataRead().singleNode(id, node);
        return node.next();
    }

    private int[] getOrCreateKeys(List<String> names) throws KernelException {
        int[] keys = new int[names.size()];
        kernel.tokenWrite().propertyKeyGetOrCreateForNames(names.toArray(new String[0]), keys);
        return keys;
    }

    /** Returns the values of one row that are not null, by key. */
    private static IntObjectHashMap<Value> getProperties(int[] keys, List<?> keyColumns, int row) {
        IntObjectHashMap<Value> properties = new IntObjectHashMap<>(keys.length);
        for (int i = 0; i < keys.length; i++) {
            Value value = getValue(keyColumns.get(i), row);
            if (value != Values.NO_VALUE) {
                properties.put(keys[i], value);
            }
        }
        return properties;
    }

    /** Neo4j stores only arrays. A list of numbers arrives as one, unless it is empty. */
    private static Value getValue(Object column, int row) {
        Object value = Columns.getValue(column, row);
        return Values.of(value instanceof List<?> list ? list.toArray(new String[0]) : value);
    }
}
