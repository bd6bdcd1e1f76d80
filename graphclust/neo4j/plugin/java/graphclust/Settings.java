package graphclust;

import java.io.IOException;
import java.io.InputStream;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Properties;

/** The operator's file, graphclust.properties, which is beside the jar. Nothing in it can be set from Cypher. */
record Settings(String python, int workers, int waitSeconds, Map<Object, Object> properties) {
    static Settings read() {
        Path file = Path.of("graphclust.properties");
        try {
            Path jar = Path.of(Settings.class.getProtectionDomain().getCodeSource().getLocation().toURI());
            file = jar.resolveSibling(file);
            Properties properties = new Properties();
            try (InputStream in = Files.newInputStream(file)) {
                properties.load(in);
            }
            String python = properties.getProperty("python", "");
            return new Settings(
                    python, getPositiveInt(properties, "workers"), getPositiveInt(properties, "wait_seconds"), properties);
        } catch (IOException | URISyntaxException | IllegalArgumentException failure) {
            throw new GraphclustException(file + " cannot be used (" + failure
                    + "). Correct it, or run `graphclust neo4j install-plugin` again.");
        }
    }

    private static int getPositiveInt(Properties properties, String name) {
        String text = properties.getProperty(name, "").strip();
        if (!text.matches("[1-9][0-9]{0,8}")) {
            throw new IllegalArgumentException(name + " must be a whole number of at least 1");
        }
        return Integer.parseInt(text);
    }
}
