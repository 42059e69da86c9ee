package kafkax

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// LoginRefused reports whether a broker turned the credentials down.
func LoginRefused(err error) bool { return errors.Is(err, kerr.SaslAuthenticationFailed) }

// AfterLogin is for the errors of a caller whose credentials have worked. It
// makes a refused login retriable: brokers give the same code for a limit on
// connections, an outage of their directory and a secret that is being rotated.
// err must not have a kind yet.
func AfterLogin(err error) error {
	if !LoginRefused(err) || errors.Is(err, ferry.ErrRetriable) {
		return err
	}
	return fmt.Errorf("%w (%w, since an earlier login worked)", err, ferry.ErrRetriable)
}

// tooManyLogins knows Amazon MSK's limit on connections, which can refuse the
// very first login.
func tooManyLogins(err error) bool {
	return LoginRefused(err) && strings.Contains(err.Error(), "Too many connects")
}
