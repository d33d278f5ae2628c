package flumen.host;

/** Looks for a class without loading it. */
final class ClassPath {
    private ClassPath() {}

    static boolean has(String className) {
        return ClassLoader.getSystemResource(className.replace('.', '/') + ".class") != null;
    }
}
