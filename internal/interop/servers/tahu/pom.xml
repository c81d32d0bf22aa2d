<!-- Not a build: the list of jars that make up Eclipse Tahu's host application. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>uabridge</groupId>
  <artifactId>interop-tahu</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.eclipse.tahu</groupId>
      <artifactId>tahu-host</artifactId>
      <version>1.0.19</version>
    </dependency>
  </dependencies>
</project>
