// Package cloudevents makes events into CloudEvents 1.0, in the binary mode of
// the Kafka binding.
//
// In that mode the value is whatever the codec wrote, and the attributes are
// headers. So this is no codec but an interceptor, made by [Binary], which
// works with any codec. It needs only the standard library.
package cloudevents
