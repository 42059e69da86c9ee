package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// ErrUnavailable means that a server's programs cannot be had on this machine.
var ErrUnavailable = errors.New("not available")

const (
	postgresPackage = "postgresql=18"
	mongoPackage    = "mongodb=8.0"
	redisPackage    = "redis-server=8"
	jdkPackage      = "openjdk=21"
	mavenPackage    = "maven=3"

	kafkaVersion = "4.4.0"
	minJava      = 17
)

// condaProgram returns the path of a program in a conda-forge package.
func condaProgram(ctx context.Context, pkg, program string) (string, error) {
	dir, err := installOnce(strings.ReplaceAll(pkg, "=", "-"), func(dir string) error {
		for _, name := range []string{"micromamba", "mamba", "conda"} {
			conda, err := exec.LookPath(name)
			if err != nil {
				continue
			}
			// Concurrent installs would contend for conda's own package cache.
			held, err := lock(filepath.Join(filepath.Dir(dir), "conda.lock"))
			if err != nil {
				return err
			}
			defer held.Close()
			slog.Info("installing", "package", pkg, "dir", dir)
			return download(exec.CommandContext(ctx, conda, "create", "--yes", "--quiet",
				"--prefix", dir, "--override-channels", "--channel", "conda-forge", pkg))
		}
		return fmt.Errorf("%w: none of micromamba, mamba and conda is on PATH", ErrUnavailable)
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "bin", program), nil
}

var javaVersion = regexp.MustCompile(`version "(\d+)`)

// java returns the java on PATH if it can run Kafka, and conda-forge's if not.
func java(ctx context.Context) (string, error) {
	out, _ := exec.CommandContext(ctx, "java", "-version").CombinedOutput()
	if m := javaVersion.FindSubmatch(out); m != nil {
		if major, _ := strconv.Atoi(string(m[1])); major >= minJava {
			return exec.LookPath("java")
		}
	}
	return condaProgram(ctx, jdkPackage, "java")
}

// maven returns a Maven command, from PATH or else from conda-forge.
func maven(ctx context.Context, args ...string) (*exec.Cmd, error) {
	if exec.CommandContext(ctx, "mvn", "--version").Run() == nil {
		return exec.CommandContext(ctx, "mvn", args...), nil
	}
	mvn, err := condaProgram(ctx, mavenPackage, "mvn")
	if err != nil {
		return nil, err
	}
	// conda-forge's Maven brings a JDK of its own.
	jdk := filepath.Join(filepath.Dir(mvn), "..", "lib", "jvm")
	cmd := exec.CommandContext(ctx, mvn, args...)
	cmd.Env = append(os.Environ(), "JAVA_HOME="+jdk)
	return cmd, nil
}

const kafkaPOM = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>ferry</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>` + kafkaVersion + `</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
`

// kafkaClasspath returns the class path of Apache Kafka's broker.
func kafkaClasspath(ctx context.Context) (string, error) {
	dir, err := installOnce("kafka-"+kafkaVersion, func(dir string) error {
		cmd, err := maven(ctx, "--batch-mode", "--quiet", "dependency:copy-dependencies",
			"-DincludeScope=runtime", "-DoutputDirectory=libs")
		if err != nil {
			return err
		}
		if err := writeFile(filepath.Join(dir, "pom.xml"), kafkaPOM); err != nil {
			return err
		}
		slog.Info("installing", "package", "kafka="+kafkaVersion, "dir", dir)
		cmd.Dir = dir
		return download(cmd)
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "libs", "*"), nil
}

// download runs a package manager. If that fails, as it does offline, the
// server is unavailable.
func download(cmd *exec.Cmd) error {
	if err := run(cmd); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return nil
}

// run runs cmd, and puts its output in the error if it fails.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, bytes.TrimSpace(out))
	}
	return nil
}

// writeFile writes lines to path, making its directory first.
func writeFile(path string, lines ...string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644)
}
