package storeurl

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

const (
	productPostgres = "PostgreSQL"
	productMongo    = "MongoDB"
	productRedis    = "Redis"
)

var schemes = map[string]struct {
	product string
	dial    func(address, Config) (Database, error) // checks the URL, and need not connect
}{
	"postgres":        {productPostgres, dialPostgres},
	"postgresql":      {productPostgres, dialPostgres},
	"mongodb":         {productMongo, dialMongo},
	"mongodb+srv":     {productMongo, dialMongo},
	"redis":           {productRedis, dialRedis},
	"rediss":          {productRedis, dialRedis},
	"redis+cluster":   {productRedis, dialRedisCluster},
	"rediss+cluster":  {productRedis, dialRedisCluster},
	"redis+sentinel":  {productRedis, dialRedisSentinel},
	"rediss+sentinel": {productRedis, dialRedisSentinel},
}

// An address is a URL taken apart. Package url would refuse a list of hosts,
// and quotes the whole URL in its errors.
type address struct {
	product string
	scheme  string
	user    string // as written, with the password and the "@"
	hosts   string // separated by commas
	path    string // as written, without the first "/"
	query   url.Values
}

var (
	urlParts = regexp.MustCompile(`^([a-z+]+)://([^/?#@]*@)?([^/?#]*)/?([^?]*)\??(.*)$`)

	// splitPassword finds a parameter with no value after a password: the rest of that password.
	splitPassword = regexp.MustCompile(`(?i)password=.*&[^&=]+(&|$)`)

	// badPort skips the colons of an IPv6 address, which is in brackets.
	badPort = regexp.MustCompile(`:[^,\]]*[^,\]\d\s][^,\]]*(,|$)`)
)

func parse(raw string) (address, error) {
	m := urlParts.FindStringSubmatch(raw)
	if m == nil || schemes[m[1]].dial == nil {
		return address{}, errors.New("it must be one line that starts with postgres://, mongodb://, redis://, redis+cluster:// or redis+sentinel://")
	}
	a := address{product: schemes[m[1]].product, scheme: m[1], user: m[2], hosts: m[3], path: m[4]}
	_, userErr := url.PathUnescape(a.user)
	query, queryErr := url.ParseQuery(m[5])
	// A driver would take a part of such a password for the host or the
	// database, and print it.
	if userErr != nil || queryErr != nil || strings.ContainsAny(m[3]+m[4]+m[5], "@#") || splitPassword.MatchString(m[5]) {
		return address{}, errors.New("percent-encode the special characters of its password and its parameters: @ as %40, / as %2F, ? as %3F, # as %23, % as %25, ; as %3B, & as %26")
	}
	if badPort.MatchString(a.hosts) {
		return address{}, errors.New("a port must be a number, and a password must be followed by @ and the host")
	}
	a.query = query
	return a, nil
}

var (
	userInfo = regexp.MustCompile(`(?s)(://[^:/\n]*:).*@`)

	// Only a space ends a password: in a key=value string, "&" is a part of it,
	// and so is a space that is quoted or follows a backslash.
	passwordParam = regexp.MustCompile(`(?is)(password\s*=\s*|session_token:)(?:'(?:\\.|[^'])*'?|"(?:\\.|[^"])*"?)?(?:\\.|\S)*`)
)

// Redact hides the passwords of any URLs and connection strings in text.
func Redact(text string) string {
	return passwordParam.ReplaceAllString(userInfo.ReplaceAllString(text, "${1}xxxxx@"), "${1}xxxxx")
}
