package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"sync"

	"github.com/wakespec/wakespec/reference/hub"
)

// statements prepares each query once.
type statements struct {
	on interface {
		PrepareContext(context.Context, string) (*sql.Stmt, error)
	}
	byText sync.Map
}

// errEnough is how a row function ends a query early.
var errEnough = errors.New("enough rows")

func (s *statements) prepared(ctx context.Context, query string) (*sql.Stmt, error) {
	if known, ok := s.byText.Load(query); ok {
		return known.(*sql.Stmt), nil
	}
	fresh, err := s.on.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if known, raced := s.byText.LoadOrStore(query, fresh); raced {
		return known.(*sql.Stmt), fresh.Close()
	}
	return fresh, nil
}

func (s *statements) close() {
	for _, statement := range s.byText.Range {
		statement.(*sql.Stmt).Close()
	}
}

func (s *statements) query(ctx context.Context, query string, args []any, row func(*sql.Rows) error) error {
	statement, err := s.prepared(ctx, query)
	if err != nil {
		return err
	}
	rows, err := statement.QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := row(rows); errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

func (s *statements) queryRow(ctx context.Context, query string, args []any, into ...any) error {
	statement, err := s.prepared(ctx, query)
	if err == nil {
		err = statement.QueryRowContext(ctx, args...).Scan(into...)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return hub.ErrNotFound
	}
	return err
}
