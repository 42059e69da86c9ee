// Package manual holds the tests of the README and the pages under docs: their
// links lead somewhere, their Go compiles, and the README's program runs.
package manual
