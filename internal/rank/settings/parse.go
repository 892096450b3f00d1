package settings

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
)

// value writes a field as text, and fills it from text.
type value struct {
	show  func() string
	parse func(text string) error
}

func showUnlessBelow[T int | time.Duration](n, least T) string {
	if n < least {
		return ""
	}
	return fmt.Sprint(n)
}

func oneOf(field *string, allowed ...string) value {
	return value{func() string { return *field }, func(text string) error {
		*field = strings.ToLower(text)
		if !slices.Contains(allowed, *field) {
			return fmt.Errorf("%q is not one of %s", text, strings.Join(allowed, ", "))
		}
		return nil
	}}
}

// items splits a list at commas and spaces.
func items(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

func words(field *[]string) value {
	return value{func() string { return strings.Join(*field, ",") }, func(text string) error {
		*field = items(text)
		return nil
	}}
}

func verbatim(field *string) value {
	return value{func() string { return *field }, func(text string) error {
		*field = text
		return nil
	}}
}

func algorithms(field *algo.Forced) value {
	return value{func() string { return field.String() }, func(text string) (err error) {
		*field, err = algo.Parse(text)
		return err
	}}
}

func listOf(field *[]string, allowed ...string) value {
	return value{func() string { return strings.Join(*field, ",") }, func(text string) error {
		*field = items(text)
		if len(*field) == 0 {
			return fmt.Errorf("want one or more of %s", strings.Join(allowed, ", "))
		}
		for i, item := range *field {
			if err := oneOf(&(*field)[i], allowed...).parse(item); err != nil {
				return err
			}
		}
		return nil
	}}
}

func boolean(field *bool) value {
	return value{func() string { return map[bool]string{true: "on", false: "off"}[*field] }, func(text string) error {
		switch strings.ToLower(text) {
		case "1", "on", "true", "yes":
			*field = true
		case "0", "off", "false", "no":
			*field = false
		default:
			return errors.New("want on or off")
		}
		return nil
	}}
}

func size(field *int, least, most int) value {
	return value{func() string { return showUnlessBelow(*field, least) }, func(text string) error {
		n, ok := parseSize(text)
		if !ok || n < least || n > most {
			return fmt.Errorf("want a size from %d to %d bytes, such as 4096, 16k or 1M", least, most)
		}
		*field = n
		return nil
	}}
}

// parseSize reads a byte count whose optional unit (k, kB, KiB, M, G) is a power of 1024.
func parseSize(text string) (int, bool) {
	text = strings.ToLower(text)
	digits := strings.TrimRight(text, " kmgib")
	shift, ok := map[string]int{
		"": 0, "b": 0, "k": 10, "kb": 10, "kib": 10, "m": 20, "mb": 20, "mib": 20, "g": 30, "gb": 30, "gib": 30,
	}[strings.TrimSpace(text[len(digits):])]
	n, err := strconv.Atoi(digits)
	return n << shift, ok && err == nil && n >= 0 && n <= math.MaxInt>>shift
}

func duration(field *time.Duration, least, most time.Duration) value {
	return value{func() string { return showUnlessBelow(*field, least) }, func(text string) error {
		d, err := time.ParseDuration(text)
		if err != nil || d < least || d > most {
			return fmt.Errorf("want a duration from %v to %v, such as 50us or 2s", least, most)
		}
		*field = d
		return nil
	}}
}
