// Package scenario holds the tests that take a relay, on real PostgreSQL and
// Apache Kafka, through one scripted failure each.
package scenario
