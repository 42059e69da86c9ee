package postgres

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

// An Execer is a transaction of database/sql, or one that wraps it and passes
// $1-style arguments on.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// SQLTx is [Store.Tx] for database/sql, with pgx's driver or lib/pq. Pass a
// [*sql.Tx]; with GORM, tx.Statement.ConnPool; with bun, tx.Tx; with ent, the
// *ent.Tx of the sql/execquery feature.
//
// A handle that is not in a transaction is refused, since its events would
// outlive a rollback. For anything but a [*sql.Tx] only the server can tell, which
// costs each enqueue a second statement.
func (s *Store) SQLTx(tx Execer) ferry.Appender {
	if isNil(tx) {
		return invalidTx{s, "it is nil"}
	}
	if _, ok := tx.(*sql.DB); ok {
		return invalidTx{s, "a *sql.DB is not one; begin one, or use NoTx"}
	}
	return appender{s, sqlDB{tx: tx, names: s.names, probe: probeOutbox, instead: "NoTx"}}
}

func isNil(tx any) bool {
	v := reflect.ValueOf(tx)
	return tx == nil || v.Kind() == reflect.Pointer && v.IsNil()
}

// sqlDB lets the inserts run on database/sql. They need only Exec.
type sqlDB struct {
	query.DBTX
	tx      Execer
	names   *schema.Names
	probe   string
	instead string // the method for a caller that has no transaction
}

// These fail outside a transaction. Inside one, they take the lock that the insert
// would take.
const (
	probeOutbox = "LOCK TABLE outbox_events IN ROW EXCLUSIVE MODE"
	probeInbox  = "LOCK TABLE outbox_inbox IN ROW EXCLUSIVE MODE"
)

func (d sqlDB) checkTransaction(ctx context.Context) error {
	if _, ok := d.tx.(*sql.Tx); ok {
		return nil
	}
	_, err := d.tx.ExecContext(ctx, d.names.Query(d.probe))
	if sqlState(err) == noTransaction {
		return fmt.Errorf("%w transaction: this %T is not in one; pass the transaction's own handle, or use %s", ferry.ErrInvalid, d.tx, d.instead)
	}
	return err
}

func (d sqlDB) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	for i, arg := range args {
		var err error
		if args[i], err = driverValue(arg); err != nil {
			return pgconn.CommandTag{}, err
		}
	}
	if err := d.checkTransaction(ctx); err != nil {
		return pgconn.CommandTag{}, err
	}
	result, err := d.tx.ExecContext(ctx, sql, args...)
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	inserted, err := result.RowsAffected()
	return pgconn.NewCommandTag(fmt.Sprint("INSERT 0 ", inserted)), err
}

var typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

// driverValue puts an argument in a form on which all drivers agree. They differ
// on nil byte slices and on arrays.
func driverValue(arg any) (any, error) {
	if b, ok := arg.([]byte); ok {
		if b == nil {
			return nil, nil
		}
		return b, nil
	}
	if reflect.TypeOf(arg).Kind() != reflect.Slice {
		return arg, nil
	}
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	array, ok := types.TypeForValue(arg)
	if !ok {
		return nil, fmt.Errorf("no array type for %T", arg)
	}
	text, err := types.Encode(array.OID, pgtype.TextFormatCode, arg, nil)
	return string(text), err
}
