CREATE TABLE public.deltaq_items_a3b282ee15b6 AS SELECT r."id" AS k1 FROM public.items r WHERE 1 = 0;

ALTER TABLE public.deltaq_items_a3b282ee15b6 ADD id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ADD missed integer;

CREATE FUNCTION public.deltaq_items_a3b282ee15b6() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS E'DECLARE old_key public.deltaq_items_a3b282ee15b6; new_key public.deltaq_items_a3b282ee15b6;
  gone boolean := TG_OP = ''DELETE''; changed boolean := TG_OP = ''INSERT'';
BEGIN
  IF TG_OP = ''TRUNCATE'' THEN
    INSERT INTO public.deltaq_items_a3b282ee15b6 (missed) VALUES (1); RETURN NULL;
  END IF;
  BEGIN
    IF NOT changed THEN old_key.k1 := OLD."id"; END IF;
    IF NOT gone THEN new_key.k1 := NEW."id"; END IF;
    IF TG_OP = ''UPDATE'' THEN gone := ROW(OLD."id")::text <> ROW(NEW."id")::text; changed := ROW(OLD."id", OLD."note", OLD."qty")::text <> ROW(NEW."id", NEW."note", NEW."qty")::text; END IF;
  EXCEPTION WHEN undefined_column OR datatype_mismatch OR data_exception THEN
    INSERT INTO public.deltaq_items_a3b282ee15b6 (missed) VALUES (2); RETURN NULL;
  END;
  IF gone THEN INSERT INTO public.deltaq_items_a3b282ee15b6 (k1) VALUES (old_key.k1); END IF;
  IF changed THEN INSERT INTO public.deltaq_items_a3b282ee15b6 (k1) VALUES (new_key.k1); END IF;
  RETURN NULL;
END';

REVOKE ALL ON FUNCTION public.deltaq_items_a3b282ee15b6() FROM PUBLIC;

CREATE TRIGGER deltaq_items_a3b282ee15b6_rows AFTER INSERT OR UPDATE OR DELETE ON public.items FOR EACH ROW EXECUTE FUNCTION public.deltaq_items_a3b282ee15b6();

ALTER TABLE public.items ENABLE ALWAYS TRIGGER deltaq_items_a3b282ee15b6_rows;

CREATE TRIGGER deltaq_items_a3b282ee15b6_truncate AFTER TRUNCATE ON public.items FOR EACH STATEMENT EXECUTE FUNCTION public.deltaq_items_a3b282ee15b6();

ALTER TABLE public.items ENABLE ALWAYS TRIGGER deltaq_items_a3b282ee15b6_truncate;

CREATE TABLE public.deltaq_items_a3b282ee15b6_state (installation text, design text, cleared bigint);

