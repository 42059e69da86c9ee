// Package chaos holds the tests that run real "ferry relay" processes against
// real servers, harm them, and then compare what writers committed with what a
// consumer read. docs/testing.md describes the method.
package chaos
