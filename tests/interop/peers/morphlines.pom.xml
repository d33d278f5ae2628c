<!-- The commands that Flume's morphline interceptor runs. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>flumen.peers</groupId>
  <artifactId>morphlines</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.kitesdk</groupId>
      <artifactId>kite-morphlines-core</artifactId>
      <version>1.1.0</version>
    </dependency>
    <dependency>
      <groupId>org.kitesdk</groupId>
      <artifactId>kite-morphlines-json</artifactId>
      <version>1.1.0</version>
    </dependency>
  </dependencies>
</project>
