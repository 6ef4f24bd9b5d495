-- Drops from a copy of a database all that this role can make again. DROP OWNED would also revoke
-- the role's privileges on other databases.
DO $$
DECLARE one record;
BEGIN
    -- These would add to the grants of whatever is made next.
    FOR one IN
        SELECT format('ALTER DEFAULT PRIVILEGES FOR ROLE %s %s', defaclrole::regrole,
                'IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace) AS start,
            CASE defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS'
                WHEN 'T' THEN 'TYPES' WHEN 'n' THEN 'SCHEMAS' ELSE 'LARGE OBJECTS' END AS kind,
            concat_ws(', ', 'PUBLIC', (SELECT string_agg(nullif(grantee, 0)::regrole::text, ', ')
                FROM aclexplode(nullif(defaclacl, '{}')))) AS grantees,
            CASE WHEN defaclnamespace = 0 THEN concat_ws(', ', defaclrole::regrole,
                CASE WHEN defaclobjtype IN ('f', 'T') THEN 'PUBLIC' END) END AS usual_grantees
        FROM pg_default_acl WHERE pg_has_role(defaclrole, 'USAGE')
    LOOP
        EXECUTE format('%s REVOKE ALL ON %s FROM %s', one.start, one.kind, one.grantees);
        IF one.usual_grantees NOTNULL THEN
            EXECUTE format('%s GRANT ALL ON %s TO %s', one.start, one.kind, one.usual_grantees);
        END IF;
    END LOOP;
    PERFORM lo_unlink(oid) FROM pg_largeobject_metadata WHERE pg_has_role(lomowner, 'USAGE');
    FOR one IN
        SELECT replace(type, 'statistics object', 'statistics') AS kind, identity,
            type IN ('extension', 'schema') AS holds_others
        FROM pg_shdepend owned, pg_identify_object(classid, objid, 0)
        WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND deptype = 'o' AND pg_has_role(refobjid, 'USAGE') AND type <> 'default acl'
            AND NOT EXISTS (
                SELECT FROM pg_depend part
                WHERE (part.classid, part.objid, part.objsubid) = (owned.classid, owned.objid, 0)
                    AND (part.deptype = 'e' OR (part.deptype = 'i' AND part.refobjid <> part.objid)))
            AND NOT (type = 'schema' AND (identity = 'public'
                OR objid IN (SELECT defaclnamespace FROM pg_default_acl)))
        ORDER BY type = 'schema', type = 'extension', objid DESC
    LOOP
        BEGIN
            EXECUTE format('DROP %s IF EXISTS %s %s', one.kind, one.identity,
                CASE WHEN one.holds_others THEN 'RESTRICT' ELSE 'CASCADE' END);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            -- It holds something of another role's, which is what the copy was made for.
        END;
        -- One transaction could not hold the locks of a large schema.
        COMMIT;
    END LOOP;
END $$
