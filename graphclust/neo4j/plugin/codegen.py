"""The plugin's Java source: the shim in ``java/``, and one class that is generated from the table."""

import hashlib
import json
from pathlib import Path

from graphclust.neo4j.jvm.toolchain import read_java_sources
from graphclust.neo4j.plugin.procedures import PROCEDURES, Argument, Procedure

_SHIM_DIRECTORY = Path(__file__).with_name("java")

_CLASS_TEMPLATE = """package graphclust;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.neo4j.graphdb.Node;
import org.neo4j.graphdb.Transaction;
import org.neo4j.logging.Log;
import org.neo4j.procedure.*;

@SuppressWarnings("unchecked")
public class Procedures {{
    static final String FINGERPRINT = "{fingerprint}";

    @Context public Transaction transaction;
    @Context public TerminationGuard guard;
    @Context public Log log;
{procedures}}}
"""

_PROCEDURE_TEMPLATE = """
    @Procedure(name = "graphclust.{name}", mode = Mode.{mode})
    @Description({summary})
    public Stream<Row{index}> call{index}({parameters}) {{
        return ProcedureCall.execute(transaction, guard, log, {request})
                .map(values -> new Row{index}(transaction, values));
    }}

    public static class Row{index} {{
        {fields}

        Row{index}(Transaction transaction, Object[] values) {{
            {assignments}
        }}
    }}
"""

_JAVA_TYPES = {
    "NODE": "Node",
    "INTEGER": "Long",
    "FLOAT": "Double",
    "BOOLEAN": "Boolean",
    "STRING": "String",
    "MAP": "Map<String, Object>",
    "LIST<INTEGER>": "List<Long>",
    "LIST<NODE>": "List<Node>",
    "ANY": "Object",
}
_CONVERSIONS = {
    "NODE": "Columns.findNode(transaction, {})",
    "LIST<NODE>": "Columns.findNodes(transaction, {})",
    "FLOAT": "Columns.toDouble({})",
    "LIST<INTEGER>": "Columns.toLongs({})",
}


def generate_sources() -> dict[str, str]:
    """Return the text of each Java file of the plugin, by file name."""
    return {
        **read_java_sources(_SHIM_DIRECTORY),
        "Procedures.java": _CLASS_TEMPLATE.format(fingerprint=compute_fingerprint(), procedures=_format_procedures()),
    }


def compute_fingerprint() -> str:
    """Return a digest that differs between a jar and a worker that may not understand each other."""
    return hashlib.sha256(
        repr((sorted(read_java_sources(_SHIM_DIRECTORY).items()), _format_procedures())).encode()
    ).hexdigest()


def _format_conversion(cypher_type: str, expression: str) -> str:
    return _CONVERSIONS.get(cypher_type, f"({_JAVA_TYPES[cypher_type]}) {{}}").format(expression)


def _format_parameter(argument: Argument) -> str:
    default = "" if argument.default is None else f', defaultValue = "{argument.default}"'
    return f'@Name(value = "{argument.name}"{default}) {_JAVA_TYPES[argument.cypher_type]} {argument.name}'


def _format_procedures() -> str:
    return "".join(_format_procedure(index, procedure) for index, procedure in enumerate(PROCEDURES.values()))


def _format_procedure(index: int, procedure: Procedure) -> str:
    columns = procedure.columns.items()
    return _PROCEDURE_TEMPLATE.format(
        index=index,
        name=procedure.name,
        mode="WRITE" if procedure.writes else "READ",
        summary=json.dumps(procedure.summary),
        parameters=", ".join(map(_format_parameter, procedure.arguments)),
        request=", ".join([f'"{procedure.name}"', *(argument.name for argument in procedure.arguments)]),
        fields=" ".join(f"public final {_JAVA_TYPES[cypher_type]} {name};" for name, cypher_type in columns),
        assignments=" ".join(
            f"{name} = {_format_conversion(cypher_type, f'values[{column_index}]')};"
            for column_index, (name, cypher_type) in enumerate(columns)
        ),
    )
