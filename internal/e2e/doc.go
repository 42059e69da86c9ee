// Package e2e holds the tests that take a relay, on real PostgreSQL and
// Apache Kafka, through one scripted failure each.
package e2e
