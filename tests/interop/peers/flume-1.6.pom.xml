<!-- The oldest Flume that the Java host runs on. The host is compiled against it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>flumen.peers</groupId>
  <artifactId>flume-1.6</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.flume</groupId>
      <artifactId>flume-ng-node</artifactId>
      <version>1.6.0</version>
    </dependency>
  </dependencies>
</project>
